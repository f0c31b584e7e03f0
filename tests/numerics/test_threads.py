import time
from functools import partial

import pytest

from jaxjcp.numerics.threads import concurrently


def after(seconds, value):
    time.sleep(seconds)
    return 1 / value


@pytest.mark.parametrize("seconds", [0, 0.02])
def test_results_keep_their_order(seconds):
    tasks = [partial(after, seconds * (k % 3), k) for k in range(1, 9)]
    assert concurrently(tasks) == [1 / k for k in range(1, 9)]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_any_thread_is_raised_and_stops_the_rest(failing):
    started = []

    def task(k):
        started.append(k)
        return after(0.05, k - failing)

    with pytest.raises(ZeroDivisionError):
        concurrently([partial(task, k) for k in range(2000)])
    assert len(started) < 2000
