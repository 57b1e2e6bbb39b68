"""Where tasks run: on the caller's executor, or on a process of our own for each core."""

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import loky

from freerun.errors import FitError

# An executor does not tell its size. It gets this many tasks, and one more per finished item.
FIRST_WAVE = 32
# Starting a worker takes a second or two, so it waits this many seconds for another call.
IDLE_SECONDS = 120
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Borrowed:
    """The caller's executor. A death there may take other tasks along."""

    width = FIRST_WAVE
    is_isolated = False

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def capacity(self, finished: int) -> int:
        return FIRST_WAVE + finished

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        try:
            return self._executor.submit(task)
        except BrokenExecutor:
            raise
        except RuntimeError as error:
            raise FitError(f"the executor takes no work ({error}); pass a running one") from error

    def release(self, future: Future[Any]) -> None:
        if not future.cancelled() and isinstance(error := future.exception(), BrokenExecutor):
            raise error


class Cores:
    """A pool of one process for each core, so that a death breaks nothing else."""

    is_isolated = True

    def __init__(self, surroundings: object) -> None:
        self.surroundings, self.width = surroundings, loky.cpu_count()
        self._idle: list[Any] = []
        self._busy: dict[Future[Any], Any] = {}

    def capacity(self, finished: int) -> int:
        return self.width

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        pool = self._idle.pop() if self._idle else _new_pool()
        try:
            future = pool.submit(task)
        except BrokenExecutor:
            pool = _new_pool()
            future = pool.submit(task)
        self._busy[future] = pool
        return future

    def release(self, future: Future[Any]) -> None:
        self._idle.append(self._busy.pop(future))

    def close(self) -> None:
        for pool in [*self._idle, *self._busy.values()]:
            pool.shutdown(kill_workers=True)


_spare: SimpleQueue[Cores] = SimpleQueue()
_spare_lock = threading.Lock()


@contextmanager
def own_cores() -> Iterator[Cores]:
    """The last call's workers, unless they would now find other files, modules or settings."""
    surroundings = (os.getpid(), os.path.realpath("."), list(sys.path), dict(os.environ))
    with _spare_lock:
        cores = Cores(surroundings) if _spare.empty() else _spare.get()
    if cores.surroundings != surroundings:
        cores.close()
        cores = Cores(surroundings)
    try:
        yield cores
    except BaseException:
        cores.close()
        raise
    _spare.put(cores)


def _new_pool() -> Any:
    return loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS, initializer=_hide_bars, env=ONE_THREAD)


class _NoTerminal(io.TextIOWrapper):
    def isatty(self) -> bool:
        return False


def _hide_bars() -> None:
    """A worker shares the terminal, where the bars of its own fits would overwrite the caller's."""
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr = _NoTerminal(sys.stderr.buffer, sys.stderr.encoding, line_buffering=True)
