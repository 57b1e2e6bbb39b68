"""How often the residual checks fail a model: a right one, and one that lacks a pole.

python -m benchmarks.alarms_residuals [runs] [samples]
"""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import freerun as fr
from benchmarks.systems import noise_for, response


def record(seed, samples, signal, noise):
    rng, t = np.random.default_rng(seed), np.arange(float(samples))
    u = {
        "prbs": lambda: fr.signals.prbs(samples, hold=5, seed=seed),
        "sines": lambda: fr.signals.multisine(samples, tones=5, seed=seed % 5),
        "step": lambda: 1.0 * (t > samples / 10),
    }[signal]()
    x = response([0.05], [1, 0.6, 0.05], u, t)
    e = noise_for(x, 25, rng, coloured=noise in ("coloured", "modelled"))
    e *= np.abs(x) / x.std() if noise == "growing" else 1
    e[rng.random(samples) < 0.2 * (noise == "gaps")] = np.nan
    e = lfilter([0.2], [1, -0.98], e) if noise == "drifting" else e
    return fr.Data(x + e, u, hold="zoh")


def main(runs="300", samples="1000"):
    warnings.simplefilter("ignore", fr.FitWarning)
    studies = [(signal, "white", 2) for signal in ("prbs", "sines", "step")]
    studies += [("prbs", noise, 2) for noise in ("growing", "gaps", "modelled", "drifting")]
    studies += [(signal, "coloured", 2) for signal in ("prbs", "sines")] + [("prbs", "white", 1)]
    print("input  noise     poles  not white  related to the input")
    for signal, noise, poles in studies:
        model = {"noise": (2, 1)} if noise == "modelled" else {}
        records = (record(seed, int(samples), signal, noise) for seed in range(int(runs)))
        checks = [fr.fit_tf(each, poles, 0, **model).checks for each in records]
        rates = 1 - np.mean([(each.white, each.independent) for each in checks], axis=0)
        print(f"{signal:7}{noise:10}{poles:5}{rates[0]:11.1%}{rates[1]:11.1%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
