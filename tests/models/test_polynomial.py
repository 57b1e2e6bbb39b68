import numpy as np

import freerun as fr
from freerun.models.polynomial import Polynomials, Term

FAMILY = Polynomials(("p", "q"), ("u",), output_lags=2, input_lags=1, degree=3)
# The variables are p[n-1], p[n-2], q[n-1], q[n-2], u[n], u[n-1].
TERMS = [Term(0, ()), Term(0, (0, 0, 3)), Term(0, (5,)), Term(1, (1, 4)), Term(1, (2,))]
DYNAMICS = FAMILY.dynamics([FAMILY.terms.index(term) for term in TERMS])
COEFFICIENTS = np.array([0.1, -0.2, 0.7, 0.4, 0.5])


def test_size_counts_the_distinct_terms():
    assert FAMILY.size == len(set(FAMILY.terms)) == 2 * 84


def test_table_runs_as_the_recursion_does():
    u = np.random.default_rng(0).uniform(-1, 1, 50)
    p, q = [0.3, -0.1], [0.2, 0.6]
    drive = DYNAMICS.drive(fr.Data(np.zeros((50, 2)), u, outputs=["p", "q"]))
    run = DYNAMICS.step.run(COEFFICIENTS, drive, np.array([p + q]), np.array([0, 50]))
    for n in range(2, 50):
        p.append(0.1 - 0.2 * p[n - 1] ** 2 * q[n - 2] + 0.7 * u[n - 1])
        q.append(0.4 * p[n - 2] * u[n] + 0.5 * q[n - 1])
    np.testing.assert_allclose(run, np.column_stack([p, q]), atol=1e-14)


def test_slopes_match_finite_differences_during_and_after_the_opening():
    point = np.concatenate([[0.3, -0.1, 0.2, 0.6], COEFFICIENTS])
    for age in (0.0, np.inf):
        drive = np.array([age, 0.8, -0.4])

        def following(at, drive=drive):
            return DYNAMICS.step.evaluate(at[:4], at[4:], drive)

        steps = 1e-6 * np.eye(len(point))
        numeric = [(following(point + h)[0] - following(point - h)[0]) / 2e-6 for h in steps]
        np.testing.assert_allclose(following(point)[1], np.transpose(numeric), atol=1e-8)
