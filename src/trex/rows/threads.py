"""Give BLAS's share of the cores to the row blocks.

BLAS threads slow tall, thin products down, and after any call they spin on cores that the blocks
could use. So BLAS runs on one thread for the length of a fit.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

from trex.rows.protocol import add

_MOST_THREADS = 8


class _SerialBlas(ContextDecorator):
    """The limit belongs to the process, so the first fit to enter sets it and the last lifts it.

    Entering gives the number of threads that BLAS had, which follows the user's own settings.
    """

    def __init__(self) -> None:
        self._lock, self._entered = Lock(), 0
        self._allowed: list[int] = []

    def __enter__(self) -> int:
        with self._lock:
            if not self._entered:
                self._allowed = [library.num_threads for library in _libraries()]
                for library in _libraries():
                    library.set_num_threads(1)
            self._entered += 1
            return min(max(self._allowed or [os.cpu_count() or 1]), _MOST_THREADS)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                for library, threads in zip(_libraries(), self._allowed, strict=True):
                    library.set_num_threads(threads)


def threaded_sum(task: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
    """The sum of each part's result, added in order so that the threads do not change it.

    The caller works too, and nobody sleeps between parts: waking a thread costs as much as a
    short task.
    """
    total = _OrderedSum(task, parts)
    with serial_blas as threads:
        pool = _helpers(threads, os.getpid())
        helpers = [pool.submit(total.work) for _ in range(min(threads, len(parts)) - 1)]
        total.work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return total.value


class _OrderedSum:
    def __init__(self, task: Callable[[Any], Any], parts: Sequence[Any]) -> None:
        self.value: Any = None
        self._task, self._waiting, self._lock = task, deque(enumerate(parts)), Lock()
        self._finished: dict[int, Any] = {}
        self._added = 0

    def work(self) -> None:
        try:
            while turn := self._next():
                self._add(turn[0], self._task(turn[1]))
        finally:
            # After an error or an interrupt, the other threads stop too.
            with self._lock:
                self._waiting.clear()

    def _next(self) -> tuple[int, Any] | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def _add(self, place: int, result: Any) -> None:
        with self._lock:
            self._finished[place] = result
            while self._added in self._finished:
                result = self._finished.pop(self._added)
                self.value = add(self.value, result) if self._added else result
                self._added += 1


@cache
def _helpers(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool that outlives each short pass. A forked `process` needs one of its own."""
    return ThreadPoolExecutor(threads)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


serial_blas = _SerialBlas()
