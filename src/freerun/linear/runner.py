"""A fitted linear model at work on other data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freerun.arrays import Array
from freerun.data.record import Data
from freerun.errors import DataError
from freerun.linear.restart import free_run
from freerun.models.noise import Arma
from freerun.models.system import driving_record, require_sample_time
from freerun.models.transfer import TransferFunction


@dataclass(frozen=True)
class LinearRunner:
    """Tuples run over the outputs, and `hold` over the inputs."""

    model: TransferFunction
    path_cov: tuple[tuple[Array, ...], ...]  # of den[1:], num and the delay of each path
    offsets: tuple[float, ...]
    drifts: tuple[float, ...]
    hold: tuple[str, ...]
    initial: str  # the fit's argument; "given" for values
    settled: tuple[bool, ...]  # whether the fit started other than from zero
    noise: tuple[Arma | None, ...]
    # Whether the noise passes through the plant's own poles (ARX and ARMAX). The best initial
    # state for the free run is then that of the plain errors.
    shared_noise: bool = False
    usual: tuple[float | None, ...] = ()  # by input: a level to settle at in place of its first

    def simulate(self, u: Any, *, dt: float | None, t: Any, initial: Any) -> Array:
        """From zero where the fit was, and otherwise settled at the first or usual inputs."""
        record = driving_record(self.model.dt, self.model.inputs, u, dt, t, None).holding(self.hold)
        if initial is None and any(level is not None for level in self.usual):
            levels = np.array(self.usual, dtype=float)
            levels = np.where(np.isnan(levels), record.u[0], levels)
            stamps = {"dt": record.dt} if record.dt else {"t": record.t}
            moves = self.model.simulate(record.u - levels, hold=record.hold, **stamps)
            response = moves + np.atleast_2d(self.model.gain) @ levels
        elif initial is None:
            rules = ["steady" if settled else "zero" for settled in self.settled]
            runs = {rule: self.model.simulate(record, initial=rule) for rule in set(rules)}
            response = np.column_stack([runs[rule][:, o] for o, rule in enumerate(rules)])
        else:
            response = self.model.simulate(record, initial=initial)
        return response + self._baseline(record)

    def rerun(self, record: Data, *, horizon: int | None, warmup: int | None) -> Array:
        """See `Runner.rerun`."""
        require_sample_time(record, self.model.dt)
        record = record.holding(self.hold)
        baseline = self._baseline(record)
        runs = np.empty(record.y.shape)
        for o, noise in enumerate(self.noise):
            if record.dt is None and noise is not None:
                if horizon:
                    raise DataError("prediction with a noise model needs even stamps")
                noise = None
            measured = record.y[:, o] - baseline[:, o]
            known = (
                measured
                if warmup is None
                else np.where(np.arange(len(record)) < warmup, measured, np.nan)
            )
            initial = self.initial
            if initial == "given" or np.isnan(known).all():
                unknown = "steady" if self.settled[o] else "zero"
                initial = unknown if np.isnan(known).all() else "estimate"
            runs[:, o] = free_run(
                self.model, o, record, known, initial, None if self.shared_noise else noise
            )
            if horizon and noise is not None:
                runs[:, o] += noise.forecast(measured - runs[:, o], horizon)
        return runs + baseline

    def _baseline(self, record: Data) -> Array:
        baseline = np.broadcast_to(self.offsets, (len(record), len(self.offsets)))
        if any(self.drifts):
            return baseline + np.outer(record.t - record.start, self.drifts)
        return baseline
