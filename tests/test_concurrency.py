"""A fit is the same beside other fits, and after one that was interrupted."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import freerun as fr
from tests.every_estimator import ESTIMATORS, every_estimator, signals

pytestmark = pytest.mark.filterwarnings("ignore::freerun.FitWarning")

RECORDS = [fr.Data(y, u, dt=0.1) for u, _, y in map(signals, range(3))]
JOBS = [(fit, data) for fit in ESTIMATORS.values() for data in RECORDS]


def alone():
    return [fit(data).params for fit, data in JOBS]


def test_fits_in_threads_agree_with_fits_alone():
    with ThreadPoolExecutor(4) as pool:
        together = [pool.submit(fit, data) for fit, data in JOBS]
    assert [future.result().params for future in together] == alone()


def test_fits_in_processes_agree_with_fits_alone():
    expected = alone()
    many = fr.fit_many(JOBS, lambda job: job[0](job[1]), progress=False)
    assert not many.errors
    for fit, params in zip(many.fits, expected, strict=True):
        assert fit.params == pytest.approx(params, rel=1e-9, abs=1e-12)


@every_estimator
def test_ctrl_c_comes_through_and_leaves_nothing_behind(name):
    fit, data = ESTIMATORS[name], RECORDS[0]
    before, ctrl_c = fit(data).params, threading.Timer(0.005, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        while ctrl_c.is_alive():
            fit(data)
    assert fit(data).params == before
