import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import trex
from trex.rows.threads import threaded_sum


def test_a_fit_hands_back_the_blas_threads_even_after_an_error():
    x = np.random.default_rng(0).normal(size=(100_000, 3))
    with threadpool_limits(2, "blas"):
        two = trex.MRegression().fit(x[:, 1:], x[:, 0]).beta_
        with pytest.raises(ValueError, match="NaN"):
            trex.MRegression().fit(x * np.nan, x[:, 0])
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {2}
    with threadpool_limits(1, "blas"):
        np.testing.assert_array_equal(trex.MRegression().fit(x[:, 1:], x[:, 0]).beta_, two)


def test_results_are_added_in_order_whichever_thread_finishes_first():
    def task(part):
        time.sleep(0.01 * (part % 3 == 0))
        return [part]

    with threadpool_limits(2, "blas"):
        assert threaded_sum(task, range(12)) == list(range(12))


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_an_error_on_any_thread_reaches_the_caller_and_stops_the_rest(failing):
    begun = []

    def task(part):
        begun.append(part)
        time.sleep(0.005)
        return 1 // (part != failing)

    with threadpool_limits(2, "blas"), pytest.raises(ZeroDivisionError):
        threaded_sum(task, range(1_000))
    assert len(begun) < 1_000


def test_fits_may_run_at_once_on_the_callers_own_threads():
    x = np.random.default_rng(0).normal(size=(140_000, 3))

    def slopes(column):
        return trex.MRegression().fit(x[:, 1:], x[:, 0] + x[:, column]).beta_

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(slopes, [1, 2, 1, 2]))
    np.testing.assert_array_equal(together, [slopes(1), slopes(2)] * 2)
