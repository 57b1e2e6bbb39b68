"""The experiments of Ribeiro and Aguirre on shooting methods, and two that they leave out.

python -m studies.shooting_paper
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import freerun as fr

FIGURES = Path(__file__).parents[1] / "docs" / "figures"

POLYNOMIAL = "y[n] = p1*y[n-1] + p2*u[n-2] + p3*u[n-1]^2 + p4*y[n-2]^2 + p5"
THETA = {"p1": 0.5, "p2": 0.8, "p3": 1.0, "p4": -0.05, "p5": 0.5}
ZEROS = dict.fromkeys(THETA, 0.0)
POLYNOMIAL_FITS = {
    "one-step": {"method": "one-step", "start": ZEROS},
    "single": {"method": "single", "start": ZEROS},
    "default": {},
}

LOGISTIC, R = "y[n] = r*y[n-1]*(1 - y[n-1])", 3.78
LOGISTIC_FITS = {"one-step": {"method": "one-step"}, "default": {}}
SEGMENTS = (1, 30, 100, 300)
PENALTY = 100.0  # twice the paper's mu, of which it says only "large"
FOUND = 1e-6  # how close to R a fit on the noise-free record must come


def simulate(text, params, u, shocks, initial="zero"):
    """The true system, with `shocks` added to its equation."""
    system = fr.Equation(f"{text} + v[n]", params, inputs=("u", "v"))
    return system.simulate(np.column_stack([u, shocks]), initial=initial)[:, 0]


def polynomial_record(seed, snr=np.inf, shock=0.0):
    """Example 1, with output noise at `snr` dB and equation noise of deviation `shock`."""
    rng = np.random.default_rng(seed)
    while True:  # a rare large input makes the true system itself diverge
        u = np.repeat(rng.standard_normal(120), 5)
        y = simulate(POLYNOMIAL, THETA, u, shock * rng.standard_normal(600))
        if np.abs(y).max() < 100:
            return fr.Data(y + y.std() * 10 ** (-snr / 20) * rng.standard_normal(600), u)


def logistic_record(seed=0, noise=0.0, shock=0.0):
    """Example 2. Output `noise` is a share of the standard deviation."""
    rng = np.random.default_rng(seed)
    shocks = shock * rng.standard_normal(300)
    y = simulate(LOGISTIC, {"r": R}, np.zeros(300), shocks, rng.uniform(0.2, 0.8))
    return fr.Data(y + noise * y.std() * rng.standard_normal(300))


def timed_fit(data, text, options):
    began = time.perf_counter()
    fit = fr.fit_equation(data, text, progress=False, **options)
    return fit, 1e3 * (time.perf_counter() - began)


def monte_carlo(record, setting, levels, text, truth, fits, runs):
    """Bias, spread and coverage of 95% intervals, by level of `setting`, fit and parameter."""
    rows = []
    for level in levels:
        for seed in range(runs):
            data = record(seed, **{setting: level})
            for label, options in fits.items():
                fit, ms = timed_fit(data, text, options)
                warned = any("enter the equation" in warning for warning in fit.warnings)
                for name, value in truth.items():
                    error = fit.params[name] - value
                    covered = abs(error) <= 1.96 * fit.stderr[name]
                    rows.append((level, label, name, error, covered, warned, ms))
    columns = [setting, "fit", "parameter", "error", "covered", "warned", "ms"]
    table = pd.DataFrame(rows, columns=columns)
    return table.groupby([setting, "fit", "parameter"], sort=False).agg(
        bias=("error", "mean"),
        spread=("error", "std"),
        covered=("covered", "mean"),
        warned=("warned", "mean"),
        ms=("ms", "median"),
    )


def polynomial_study(setting, levels, runs=100):
    return monte_carlo(polynomial_record, setting, levels, POLYNOMIAL, THETA, POLYNOMIAL_FITS, runs)


def logistic_study(setting, levels, runs=100):
    return monte_carlo(logistic_record, setting, levels, LOGISTIC, {"r": R}, LOGISTIC_FITS, runs)


def cost_slices():
    r = np.arange(2001) / 500  # holds R to the last bit, which one chaotic run needs
    costs = fr.cost_along(logistic_record(), LOGISTIC, "r", r, segments=SEGMENTS)
    return pd.DataFrame(costs.T, index=r, columns=SEGMENTS)


def local_minima(slices):
    return ((slices < slices.shift(1)) & (slices < slices.shift(-1))).sum()


def random_starts(starts=100):
    """Where each route ends on the noise-free logistic map, from the same starts."""
    routes = {
        (gaps, count): {"method": "multiple", "segments": count, "penalty": penalty}
        for gaps, penalty in (("fixed penalty", PENALTY), ("closed gaps", None))
        for count in SEGMENTS
    } | {("default", "auto"): {}}
    data, rows = logistic_record(), []
    for (route, count), options in routes.items():
        for start in np.random.default_rng(1).uniform(0, 4, starts):
            fit, ms = timed_fit(data, LOGISTIC, options | {"start": {"r": start}})
            r = fit.params["r"]
            rows.append((route, count, r, abs(r - R) < FOUND, fit.details["gap"], ms))
    return pd.DataFrame(rows, columns=["route", "segments", "r", "found", "gap", "ms"])


def gaps_left(penalties=(1, 1e2, 1e4, 1e6, None)):
    """One noisy logistic record, one sample a segment, under each fixed penalty and none."""
    data, rows = logistic_record(noise=0.05), {}
    for penalty in penalties:
        fit = fr.fit_equation(data, LOGISTIC, method="multiple", segments=300, penalty=penalty)
        rows[penalty or "none"] = (fit.params["r"], fit.details["gap"], fit.rmse, fit.converged)
    return pd.DataFrame.from_dict(rows, "index", columns=["r", "gap", "rmse", "converged"])


def joining():
    """A slow record, and one fit in three segments: at its start, on its way and at its end."""
    text = "y[n] = a*y[n-1] + b*u[n-1]"
    u = np.repeat([1.0, -1.0, 1.0], [20, 14, 11])
    y = fr.Equation(text, {"a": 0.95, "b": 0.1}).simulate(u)
    data = fr.Data(y + 0.08 * np.random.default_rng(0).standard_normal(y.shape), u)
    options = {"method": "multiple", "segments": 3, "start": {"a": 0.88, "b": 0.08}}
    return data, [fr.fit_equation(data, text, max_iterations=k, **options) for k in (0, 2, None)]


def panels(rows, columns, height, sharey=False):
    figure = Figure(figsize=(10, height), layout="constrained")
    return figure, figure.subplots(rows, columns, sharex=True, sharey=sharey)


def draw_joining(data, fits):
    figure, axes = panels(1, len(fits), 2.9, sharey=True)
    for ax, fit in zip(axes, fits, strict=True):
        ax.plot(data.t, data.y, ".", color="0.65", label="measured")
        for k, part in enumerate(np.split(np.arange(len(data)), fit.details["segments"]), 1):
            ax.plot(data.t[part], fit.simulated[part], "d-", ms=3, label=f"segment {k}")
        title = "iteration {iterations}: gap {gap:.2g}".format_map(fit.details)
        ax.set(title=title, xlabel="sample")
    axes[0].set_ylabel("y")
    figure.legend(handles=axes[0].lines, loc="outside right center", frameon=False)
    return figure


def draw_bias(table):
    figure, axes = panels(1, len(THETA), 2.9)
    for ax, (name, value) in zip(axes, THETA.items(), strict=True):
        ax.axhline(value, color="black", lw=0.8)
        for label, colour in (("one-step", "C2"), ("single", "C0")):
            rows = table.xs((label, name), level=("fit", "parameter"))
            ax.errorbar(rows.index, value + rows.bias, rows.spread, fmt=".", c=colour, label=label)
        ax.set(title=f"{name} = {value:g}", xlabel="SNR (dB)")
    axes[0].set_ylabel("mean ± standard deviation")
    axes[0].legend(frameon=False)
    return figure


def draw_slices(slices):
    figure, axes = panels(1, len(SEGMENTS), 2.7, sharey=True)
    for ax, count in zip(axes, SEGMENTS, strict=True):
        ax.plot(slices[count], lw=0.7)
        ax.axvline(R, color="black", ls="--", lw=0.8)
        ax.set(title=f"segments = {count}", xlabel="r")
    axes[0].set_ylabel("sum of squared errors")
    return figure


def draw_starts(ends):
    figure, axes = panels(2, len(SEGMENTS), 4.4, sharey=True)
    bins = np.histogram_bin_edges(ends.r, 80)
    named = ends[ends.route != "default"].groupby(["route", "segments"], sort=False)
    for ax, ((route, count), rows) in zip(axes.flat, named, strict=True):
        ax.hist(rows.r, bins, log=True)
        ax.axvline(R, color="black", ls="--", lw=0.8)
        ax.set(title=f"{route}, {count}", xlabel="estimated r", ylabel="starts", ylim=(0.7, 150))
        ax.label_outer()
    return figure


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.5g}'.format)}", flush=True)


def main():
    warnings.simplefilter("ignore", fr.FitWarning)  # many of these fits are meant to fail
    bias, slices, ends = polynomial_study("snr", range(0, 45, 5)), cost_slices(), random_starts()
    show("Figure 2: output noise", bias[["bias", "spread", "covered"]].round(4).unstack(sort=False))
    show("Figure 2: by fit", bias[["covered", "warned", "ms"]].groupby("fit").mean())
    show("Figure 3: local minima, by segments", local_minima(slices))
    summary = {"found": "sum", "gap": "median", "ms": "median"}
    show("Figure 4: 100 starts", ends.groupby(["route", "segments"], sort=False).agg(summary))
    show("Gaps that a fixed penalty leaves", gaps_left())
    show("Logistic map, output noise", logistic_study("noise", (0.01, 0.05, 0.1, 0.2)))
    show("Example 1, equation noise", polynomial_study("shock", (0.5, 1.0)))
    show("Logistic map, equation noise", logistic_study("shock", (0.005,)))
    figures = {
        "joining": draw_joining(*joining()),
        "bias": draw_bias(bias),
        "slices": draw_slices(slices),
        "starts": draw_starts(ends),
    }
    FIGURES.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(FIGURES / f"shooting-{name}.png", dpi=80)


if __name__ == "__main__":
    main()
