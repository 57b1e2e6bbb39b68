import numpy as np
import pytest

import freerun as fr

RNG = np.random.default_rng(0)
DATA = fr.Data(RNG.normal(size=50), RNG.normal(size=50))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"poles": 1.5}, "poles must be a whole number"),
        ({"poles": 1000}, "from 0 to 20"),
        ({"zeros": 3}, "zeros"),
        ({"poles": [1, 2]}, "each of the 1 input"),
        ({"delay": -1}, "zero or more"),
        ({"delay": "soon"}, "auto"),
        ({"method": "SRIVC"}, "method must be one of"),
        ({"cutoff": 2}, "named method"),
        ({"noise": 2}, r"\(ar, ma\)"),
        ({"noise": (1, 1), "method": "srivc"}, "no noise model"),
        ({"fixed": {"a1": 1}, "method": "srivc"}, "cannot fix or bound a1"),
        ({"fixed": {"gian": 1}}, 'Did you mean "gain"'),
        ({"fixed": {"gain": 1, "b1": 1}}, "same coefficient"),
        ({"bounds": {"a1": (2, 1)}}, "low <= high"),
        ({"bounds": {"a1": (0, 1)}, "start": {"a1": 2}}, "outside its bounds"),
        ({"initial": [1, 2, 3]}, "y, y'"),
        ({"initial": "rest"}, "initial must be one of"),
    ],
)
def test_bad_argument_is_named(options, cause):
    with pytest.raises(fr.FitError, match=cause):
        fr.fit_tf(DATA, **{"poles": 2} | options)


def test_record_too_short_for_the_order():
    with pytest.raises(fr.DataError, match="too short.* 5 measured .* 8 parameters"):
        fr.fit_tf(DATA[:5], 4)


def test_record_without_an_input():
    with pytest.raises(fr.DataError, match="needs an input"):
        fr.fit_tf(fr.Data(DATA.y), 1)


def test_noise_model_needs_even_stamps():
    with pytest.raises(fr.DataError, match="even stamps"):
        fr.fit_tf(fr.Data(DATA.y, DATA.u, t=np.arange(50) ** 1.5), 1, noise="auto")
