"""Records with a known truth, simulated without freerun."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

RAO_GARNIER = ([-6400.0, 1600.0], [1.0, 5.0, 408.0, 416.0, 1600.0])
COLOUR = ([1.0, 0.9], [1.0, -1.0, 0.2])


def response(num, den, u, t, delay=0.0, start=None):
    """The exact response to a held input, mode by mode; the poles must be distinct.

    `start` is None for rest, or else the initial value of each mode, given the poles. The input
    then had its first value before the record.
    """
    poles = np.roots(den).astype(complex)
    residues = np.polyval(num, poles) / np.polyval(np.polyder(den), poles)
    direct = num[0] / den[0] if len(num) == len(den) else 0.0
    before = 0.0 if start is None else u[0]
    moves, steps = u - before, np.diff(t)
    late = t - delay + 1e-9 * np.median(steps)
    last = np.searchsorted(t, late, side="right") - 1
    since, held = np.maximum(late - t[last], 0.0), np.where(last >= 0, moves[last], 0.0)
    y = direct * held + (before and before * num[-1] / den[-1])
    for pole, residue in zip(poles, residues, strict=True):
        growth, push = np.exp(pole * steps), np.expm1(pole * steps) / pole
        if np.ptp(steps) < 1e-7 * steps[0]:
            state = signal.lfilter([0, push.mean()], [1, -np.exp(pole * steps.mean())], moves)
        else:
            state = [0j]
            for a, b in zip(growth.tolist(), (push * moves[:-1]).tolist(), strict=True):
                state.append(a * state[-1] + b)
        at_stamps = np.where(last >= 0, np.asarray(state)[last], 0)
        y = (
            y
            + (
                residue * (at_stamps * np.exp(pole * since) + held * np.expm1(pole * since) / pole)
            ).real
        )
    if start is not None:
        y = y + (np.exp(np.outer(t - t[0], poles)) @ start(poles)).real
    return y


def rao_garnier(samples=7161, faster=1):
    """The input, the stamps and the noise-free output."""
    u = np.resize(np.repeat(2.0 * signal.max_len_seq(10)[0] - 1, 7 * faster), samples * faster)
    t = np.arange(len(u)) * (0.01 / faster)
    return u, t, response(*RAO_GARNIER, u, t)


def noise_for(x, decibels, rng, coloured=False):
    """Gaussian noise at this ratio of signal to noise."""
    e = rng.normal(size=len(x) + 200)
    e = (signal.lfilter(*COLOUR, e) if coloured else e)[200:]
    return e * x.std() / e.std() / 10 ** (decibels / 20)


def random_roots(rng, count, either_side=False):
    """Over two decades up to 1, with damping down to 0.03."""
    roots = []
    while len(roots) < count:
        rate = 10 ** rng.uniform(-2, 0)
        sign = rng.choice([-1, 1]) if either_side else -1
        if count - len(roots) > 1 and rng.random() < 0.5:
            damping = 10 ** rng.uniform(np.log10(0.03), 0)
            root = rate * complex(sign * damping, np.sqrt(1 - damping**2))
            roots += [root, root.conjugate()]
        else:
            roots.append(sign * rate)
    return np.array(roots)


def random_steps(rng, samples):
    """Random levels, held for anything from one sample to hundreds."""
    lengths = np.ceil(10 ** rng.uniform(0, rng.uniform(0.7, 2.3), samples)).astype(int)
    return np.repeat(rng.normal(size=samples), lengths)[:samples]


@dataclass(frozen=True)
class Trial:
    """Records, the arguments that give their structure, and the true cost and values."""

    records: list
    structure: dict
    cost: float
    truth: dict


COMPLICATIONS = ("offset", "initial", "delay", "uneven", "missing", "coloured", "inputs", "records")


def random_trial(seed, complications=(), most_poles=6, decibels=None):
    """A random stable system of order 1 to 6, at 0 to 30 dB, in units from 1e-5 to 1e4."""
    import freerun as fr

    rng, has = np.random.default_rng(seed), set(complications).__contains__
    time_scale, input_scale, output_scale = 10 ** rng.uniform(-5, 4, 3)
    samples, dt = int(rng.integers(1000, 4000)), rng.uniform(0.2, 0.8)
    samples *= 25 if has("long") else 1
    decibels = rng.uniform(0, 30) if decibels is None else decibels
    paths = []
    for _ in range(2 if has("inputs") else 1):
        order = int(rng.integers(1, most_poles + 1))
        zeros = random_roots(rng, rng.integers(0, order), either_side=True)
        num, den = np.atleast_1d(np.poly(zeros).real), np.poly(random_roots(rng, order)).real
        spread = response(num, den, random_steps(rng, samples), np.arange(samples) * dt).std()
        delay = samples * dt * 10 ** rng.uniform(-3, np.log10(0.25)) if has("delay") else 0.0
        paths.append((num / spread, den, delay))
    offset = rng.normal(0, 10) if has("offset") else 0.0

    def start(poles):
        return rng.normal(size=len(poles)) + 1j * rng.normal(size=len(poles))

    records, cost = [], 0.0
    for size in (samples // 2, samples // 3, samples // 4) if has("records") else (samples,):
        t = dt * (np.cumsum(rng.uniform(0.3, 1.7, size)) if has("uneven") else np.arange(size))
        u = np.array([random_steps(rng, size) for _ in paths])
        x = sum(
            response(num, den, each, t, delay, start if has("initial") else None)
            for (num, den, delay), each in zip(paths, u, strict=True)
        )
        e = noise_for(x, decibels, rng, has("coloured"))
        if has("missing"):
            e[rng.random(size) < 0.2] = np.nan
            e[size // 2 : size // 2 + size // 10] = np.nan
        cost += np.nansum(e**2) * output_scale**2
        y = (x + offset + e) * output_scale
        records.append(fr.Data(y, u.T * input_scale, t=t * time_scale))
    structure = {
        "poles": [len(den) - 1 for _, den, _ in paths],
        "zeros": [len(num) - 1 for num, _, _ in paths],
        "delay": "auto" if has("delay") else 0.0,
    }
    truth = {}
    for i, (num, den, delay) in enumerate(paths):
        where = f"[y,u{i + 1}]" if len(paths) > 1 else ""
        num = num * output_scale / input_scale / time_scale ** np.arange(len(den))[-len(num) :]
        truth |= {f"a{k}{where}": den[k] / time_scale**k for k in range(1, len(den))}
        truth |= {f"b{k}{where}": value for k, value in enumerate(num)}
        truth |= {f"delay{where}": delay * time_scale} if has("delay") else {}
    return Trial(records, structure, cost, truth)
