"""Time every job at every size, on random systems, and check each answer.

    python -m benchmarks.survey [word ...] [--seed N] [--cap SECONDS] [--samples N ...]

Only rows that hold all the words are run. Times are the processor's, and the least of a few runs.
"""

import argparse
import io
import json
import os
import signal as alarms
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from scipy import linalg, signal

import freerun as fr
from benchmarks.systems import COLOUR, noise_for, random_roots, random_steps

SIZES, LOW, HIGH = (300, 10_000, 1_000_000), 2, 6
DT, DECIBELS = 0.5, 20
# A fit is right when its cost is within this of the true system's. A chosen structure may drop
# terms that 300 samples cannot show, and a prediction spends its first samples settling.
RIGHT, RIGHT_IF_CHOSEN, SETTLING = 1.01, 1.1, 30
# A quick call is repeated for this many seconds.
REPEAT_FOR = 0.15
LARGEST_PAGE = 3e6  # bytes


@dataclass(frozen=True)
class Case:
    order: int
    inputs: int
    uneven: bool
    seed: int

    def __str__(self):
        stamps = "uneven" if self.uneven else "even"
        return f"order={self.order} inputs={self.inputs} {stamps}"


@dataclass(frozen=True)
class Plant:
    """One denominator for all inputs, so that every structure can hold it; `x` is its response."""

    nums: list
    poles: np.ndarray
    u: np.ndarray
    t: np.ndarray
    x: np.ndarray


@lru_cache(maxsize=1)
def plant_of(case):
    rng = np.random.default_rng([case.seed, case.order, case.inputs])
    poles, size = random_roots(rng, case.order).astype(complex), max(SIZES)
    nums = [np.poly(random_roots(rng, case.order - 1, True)).real for _ in range(case.inputs)]
    slopes = np.polyval(np.polyder(np.poly(poles)), poles)
    residues = np.array([np.polyval(num, poles) / slopes for num in nums])
    spreads = np.sqrt((residues @ (-1 / np.add.outer(poles, poles)) * residues).sum(axis=1).real)
    u = np.column_stack([random_steps(rng, size) for _ in nums])
    t = DT * (np.cumsum(rng.uniform(0.3, 1.7, size)) if case.uneven else np.arange(size))
    x, steps = np.zeros(size), np.diff(t)
    for pole, gains in zip(poles, (residues / spreads[:, None]).T, strict=True):
        if pole.imag >= 0:
            bands = np.array([np.ones(size), np.append(-np.exp(pole * steps), 0)])
            pushes = np.append(0, np.expm1(pole * steps) / pole * (u[:-1] @ gains))
            x += (2 if pole.imag else 1) * linalg.solve_banded((1, 0), bands, pushes).real
    return Plant([num / each for num, each in zip(nums, spreads, strict=True)], poles, u, t, x)


def record(case, size, noise="white"):
    """The data, and the errors that the true system leaves."""
    plant, rng = plant_of(case), np.random.default_rng(case.seed)
    x, sampled = plant.x[:size], np.poly(np.exp(DT * plant.poles)).real
    shapes = {"white": ([1], [1]), "arx": ([1], sampled), "armax": (COLOUR[0], sampled)}
    e = noise_for(x, DECIBELS, rng)
    v = signal.lfilter(*shapes.get(noise, COLOUR), e)
    scale = e.std() / v.std()
    stamps = {"t": plant.t[:size]} if case.uneven else {"dt": DT}
    return fr.Data(x + scale * v, plant.u[:size], **stamps), scale * e


def excess(residuals, errors, allowed=RIGHT):
    """What is wrong with these residuals, if anything."""
    ratio = np.sum(residuals**2) / np.sum(errors**2)
    return "" if ratio <= allowed else f"cost {ratio:.3g} times the true system's"


def names_of(case):
    return ["u"] if case.inputs == 1 else [f"u{i + 1}" for i in range(case.inputs)]


def difference_equation(case):
    lags = range(1, case.order + 1)
    terms = [f"{name}_{k}*{name}[n-{k}]" for name in ["y", *names_of(case)] for k in lags]
    return "y[n] = " + " + ".join(terms)


def differential_equations(case):
    states = ["y", *(f"x{k}" for k in range(1, case.order)), "0"]
    return "\n".join(
        f"{states[k]}' = {states[k + 1]} - a{k}*y"
        + "".join(f" + {name}_{k}*{name}" for name in names_of(case))
        for k in range(case.order)
    )


# Each job takes a case and a size. It gives the call to time, and a judge of what that returns.


def fitting(estimator, noise="white", allowed=RIGHT):
    def job(case, size):
        data, errors = record(case, size, noise)

        def judge(fit):
            if noise == "white":
                return excess(fit.residuals, errors, allowed)
            predicted = fit.validate(data, horizon=1).simulated
            return excess((data.y - predicted)[SETTLING:], errors[SETTLING:], allowed)

        return partial(estimator, data, case), judge

    return job


def true_model(case):
    plant = plant_of(case)
    return fr.TransferFunction([plant.nums], np.poly(plant.poles).real)


def simulating(form):
    def job(case, size):
        plant, model = plant_of(case), form(true_model(case))
        stamps = {"t": plant.t[:size]} if case.uneven else {"dt": DT}

        def judge(y):
            miss = np.abs(y[:, 0] - plant.x[:size]).max() / plant.x.std()
            return "" if miss < 1e-6 else f"off by {miss:.1e}"

        return partial(model.simulate, plant.u[:size], **stamps), judge

    return job


@lru_cache(maxsize=len(SIZES))
def fitted(case, size):
    """A fit for the jobs that need one. The search is not their subject, so it is given poles."""
    data, errors = record(case, size)
    den = np.poly(plant_of(case).poles).real
    fixed = {f"a{k}": den[k] for k in range(1, len(den))} if case.inputs > 1 else None
    return fr.fit_tf(data, case.order, shared_poles=case.inputs > 1, start=fixed), data, errors


def validating(horizon):
    def job(case, size):
        fit, data, errors = fitted(case, size)

        def call():
            validation = fit.validate(data, horizon=horizon)
            return validation.rt2, validation.simulated

        return call, lambda found: excess(data.y - found[1], errors)

    return job


def afresh(fit):
    """The same fit, without what it has worked out on demand."""
    return replace(fit)


def summarising(case, size):
    fit = fitted(case, size)[0]
    return lambda: afresh(fit).summary(), lambda text: "" if "RT2" in text else "no score"


def small(size):
    return "" if 0 < size < LARGEST_PAGE else f"{size / 1e6:.1f} MB"


def plotting(method):
    def job(case, size):
        from matplotlib import pyplot

        fit = fitted(case, size)[0]

        def call():
            figure, file = getattr(afresh(fit), method)(), io.BytesIO()
            figure.savefig(file, format="png")
            pyplot.close(figure)
            return file.tell()

        return call, small

    return job


@lru_cache(maxsize=1)
def scratch():
    return tempfile.TemporaryDirectory()


def reporting(case, size):
    fit, path = fitted(case, size)[0], Path(scratch().name, "report.html")
    return lambda: afresh(fit).report(path), lambda _: small(path.stat().st_size)


@lru_cache(maxsize=2 * len(SIZES))
def written(case, size, dated=False):
    data, errors = record(case, size)
    path = Path(scratch().name, f"{size}{'-dated' * dated}.csv")
    clock = np.datetime64("2020-01-01") + (1e3 * data.t).astype("m8[ms]") if dated else data.t
    columns = [clock.astype(str).tolist() if dated else clock.tolist(), *data.u.T, data.y[:, 0]]
    row = ("%s" if dated else "%.12g") + ",%.7g" * (case.inputs + 1) + "\n"
    header = ",".join(["time", *data.inputs, "y"]) + "\n"
    path.write_text(header + "".join(row % each for each in zip(*columns, strict=True)))
    return path, data, errors


def reading(dated, reader=None):
    def job(case, size):
        path, data, _ = written(case, size, dated)
        if reader:
            return partial(reader, path), lambda frame: "" if len(frame) == size else "rows lost"

        def judge(found):
            same = np.allclose(found.y, data.y) and np.allclose(found.u, data.u)
            timely = np.allclose(found.t - found.t[0], data.t - data.t[0], rtol=0, atol=2e-3)
            return "" if same and timely else "other values"

        return partial(fr.read, path, inputs=data.inputs, outputs="y"), judge

    return job


def command(*words):
    """A whole process, ended if its caller is."""
    process = [sys.executable, "-m", "freerun", *map(str, words)]
    return subprocess.run(process, capture_output=True, check=True, text=True).stdout


def fit_command(*extras):
    def job(case, size):
        path, data, errors = written(case, size)
        words = ["fit", path, "--outputs", "y", "--inputs", ",".join(data.inputs), "--json"]
        words += [each.format(order=case.order, folder=scratch().name) for each in extras]

        def judge(text):
            return excess(json.loads(text)["rmse"] * size**0.5, errors, RIGHT_IF_CHOSEN)

        return partial(command, *words), judge

    return job


def simulate_command(case, size):
    (path, data, errors), folder = written(case, size), Path(scratch().name)
    fitted(case, size)[0].save(folder / "fit.json")
    call = partial(command, "simulate", folder / "fit.json", path, "--to", folder / "out.csv")
    return call, lambda _: excess(pd.read_csv(folder / "out.csv").y - data.y[:, 0], errors, 1.1)


def show_command(case, size):
    call = partial(command, "show", written(case, size)[0])
    return call, lambda text: "" if str(size) in text.replace(",", "") else "no count of rows"


def anywhere(case):
    return True


def even(case):
    return not case.uneven


def low(case):
    return case.order == LOW


def corners(case):
    """The simplest case and the hardest."""
    return low(case) == (case.inputs == 1) == even(case)


def simplest(case):
    return corners(case) and low(case)


POLES = ("--poles", "{order}")
JOBS = {
    "fit_tf": (anywhere, fitting(lambda d, c: fr.fit_tf(d, c.order))),
    "fit_tf noise": (even, fitting(lambda d, c: fr.fit_tf(d, c.order, noise=(2, 1)), "bj")),
    "fit_process": (low, fitting(lambda d, c: fr.fit_process(d, 2, zero=True))),
    "fit_arx": (even, fitting(lambda d, c: fr.fit_arx(d, c.order, c.order), "arx")),
    "fit_armax": (even, fitting(lambda d, c: fr.fit_armax(d, c.order, c.order, 1), "armax")),
    "fit_oe": (even, fitting(lambda d, c: fr.fit_oe(d, c.order, c.order))),
    "fit_bj": (even, fitting(lambda d, c: fr.fit_bj(d, c.order, 1, 2, c.order), "bj")),
    "fit_ss": (even, fitting(lambda d, c: fr.fit_ss(d, c.order))),
    "fit_ss auto": (even, fitting(lambda d, c: fr.fit_ss(d), allowed=RIGHT_IF_CHOSEN)),
    "fit_equation map": (even, fitting(lambda d, c: fr.fit_equation(d, difference_equation(c)))),
    "fit_equation ode": (
        anywhere,
        fitting(lambda d, c: fr.fit_equation(d, differential_equations(c))),
    ),
    "fit_narx": (
        even,
        fitting(lambda d, c: fr.fit_narx(d, c.order, 2, progress=False), allowed=RIGHT_IF_CHOSEN),
    ),
    "identify": (
        anywhere,
        fitting(lambda d, c: fr.identify(d, progress=False).best, allowed=RIGHT_IF_CHOSEN),
    ),
    "simulate tf": (anywhere, simulating(lambda model: model)),
    "simulate ss": (anywhere, simulating(lambda model: model.to_state_space())),
    "simulate discrete": (even, simulating(lambda model: model.to_discrete(DT))),
    "validate": (anywhere, validating(None)),
    "validate horizon": (even, validating(5)),
    "summary": (anywhere, summarising),
    "plot": (corners, plotting("plot")),
    "plot_correlations": (corners, plotting("plot_correlations")),
    "plot_step": (corners, plotting("plot_step")),
    "plot_bode": (corners, plotting("plot_bode")),
    "report": (corners, reporting),
    "read": (corners, reading(dated=False)),
    "read dates": (corners, reading(dated=True)),
    "read by pandas": (corners, reading(dated=False, reader=pd.read_csv)),
    "freerun show": (simplest, show_command),
    "freerun fit": (simplest, fit_command()),
    "freerun fit --poles": (simplest, fit_command(*POLES)),
    "freerun fit --report": (simplest, fit_command(*POLES, "--report", "{folder}/report.html")),
    "freerun simulate": (corners, simulate_command),
}


class TooSlowError(BaseException):
    """Not an Exception, so that nothing on the way takes it for a failed start."""


@contextmanager
def capped(seconds):
    """Stop the work after this much processor time, on systems with such an alarm."""
    if not hasattr(alarms, "setitimer"):
        yield
        return

    def ring(number, frame):
        if not global_compiler_lock.is_locked():
            raise TooSlowError
        alarms.setitimer(alarms.ITIMER_PROF, seconds)

    alarms.signal(alarms.SIGPROF, ring)
    alarms.setitimer(alarms.ITIMER_PROF, seconds)
    try:
        yield
    except SystemError as error:  # how Numba passes on an exception raised during its dispatch
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        raise cause from None
    finally:
        alarms.setitimer(alarms.ITIMER_PROF, 0)


def processor_time():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure(job, case, size, cap, is_first):
    """The least time, and what is wrong with the answer. A job's first run also loads its code."""
    with capped(4 * cap):
        call, judge = job(case, size)
    times = []
    while not times or sum(times) < REPEAT_FOR:
        with capped(cap), event.install_recorder("numba:compile") as compiled:
            began = processor_time()
            answer = call()
            spent = processor_time() - began
        if not (compiled.buffer or is_first):
            times.append(spent)
        is_first = False
    return min(times), judge(answer)


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{scale * seconds:.{1 if scale * seconds < 10 else 0}f} {unit:2}"


def row(job, case, sizes, cap, is_first):
    """Each size's cell, and the faults found."""
    cells, faults = [], []
    for size in sizes:
        try:
            seconds, fault = measure(job, case, size, cap, is_first and not cells)
            cells.append(duration(seconds))
        except TooSlowError:
            return [*cells, f"> {cap:g} s "] + ["left out"] * (len(sizes) - len(cells) - 1), faults
        except (fr.Error, subprocess.CalledProcessError) as error:
            cells.append("failed")
            fault = str(error)[:80]
        faults += [f"WRONG at {size}: {fault}"] if fault else []
    return cells, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="such as: fit_oe order=6 inputs=1 even")
    parser.add_argument("--seed", type=int, default=0, help="draws other systems")
    parser.add_argument("--cap", type=float, default=3.0, help="seconds allowed for one call")
    parser.add_argument("--samples", type=int, nargs="+", default=SIZES, choices=SIZES)
    given = parser.parse_args()
    warnings.simplefilter("ignore", fr.FitWarning)
    os.environ.setdefault("MPLBACKEND", "agg")
    print(f"A call is stopped after {given.cap:g} s, and its longer records are then left out.")
    print(f"{'':47}", *(f"{size:>9,} " for size in given.samples))
    seen = set()
    for uneven, inputs, order in product((False, True), (1, 5), (LOW, HIGH)):
        case = Case(order, inputs, uneven, given.seed)
        for name, (applies, job) in JOBS.items():
            label = f"{name:22}{case!s:25}"
            if applies(case) and set(given.words) <= set(label.split()):
                cells, faults = row(job, case, given.samples, given.cap, name not in seen)
                print(label, *(f"{cell:>10}" for cell in cells), *faults, flush=True)
                seen.add(name)
    print(f"The survey took {processor_time():.0f} s.")


if __name__ == "__main__":
    main()
