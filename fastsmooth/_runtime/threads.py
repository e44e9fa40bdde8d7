"""The one thread runner.

Numba's ``prange`` is not used: its OpenMP layer kills forked children, and its workqueue layer
aborts on concurrent calls. Threads are started per call, because a global pool hangs after
``fork``. Callers cut work by its size, never by the thread count, so results do not depend on it.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from fastsmooth._runtime.machine import usable_cores
from fastsmooth._runtime.options import whole_number

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("fastsmooth_threads", default=None)
_pool: ContextVar["_Pool | None"] = ContextVar("fastsmooth_pool", default=None)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads inside a ``with`` block.

    The default is ``NUMBA_NUM_THREADS``, else ``OMP_NUM_THREADS``, else every core that the
    process may use, within a container's CPU quota. Results do not depend on the number.

    Parameters
    ----------
    n : int
        The limit, for calls made by the current thread.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> with fs.threads(1):
    ...     fit = fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
    """
    token = _limit.set(whole_number(n, "n", low=1))
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count() -> int:
    """The number of threads that a call may use now."""
    if limit := _limit.get():
        return limit
    for variable in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        value = os.environ.get(variable, "").split(",")[0].strip()
        if value.isdigit() and int(value):
            return int(value)
    return usable_cores()


class _Pool:
    """Threads that are started as they are needed.

    A `ThreadPoolExecutor` would refuse all work once the main thread has ended.
    """

    def __init__(self) -> None:
        self._threads: list[Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def share(self, work: Callable[[], None], count: int) -> None:
        """Call `work` on up to `count` threads at once, this one among them, and wait for all."""
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def job() -> None:
            try:
                work()
            except BaseException as error:
                outcomes.put(error)
            else:
                outcomes.put(None)

        others = self._start(count - 1)
        for _ in range(others):
            self._jobs.put(job)
        work()
        for error in [outcomes.get() for _ in range(others)]:
            if error is not None:
                raise error

    def close(self) -> None:
        """End the threads, once they have done their jobs."""
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _start(self, wanted: int) -> int:
        with suppress(RuntimeError):  # the system allows no more threads: do with fewer
            while len(self._threads) < wanted:
                thread = Thread(target=self._serve, name="fastsmooth")
                thread.start()
                self._threads.append(thread)
        return min(wanted, len(self._threads))

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # it holds the caller's arrays
        self._jobs.put(None)  # for the next thread


@contextmanager
def reusing_threads() -> Iterator[_Pool]:
    """Let every `run` in a block share its threads, since starting one takes about 0.2 ms."""
    if pool := _pool.get():
        yield pool
        return
    pool = _Pool()
    token = _pool.set(pool)
    try:
        yield pool
    finally:
        _pool.reset(token)
        pool.close()


def run(task: Callable[[T], R], items: Sequence[T], *, parallel: bool = True) -> list[R]:
    """Map a task that releases the GIL over items. Pass ``parallel=False`` under about 1 ms."""
    count = min(thread_count(), len(items)) if parallel and len(items) > 1 else 1
    if count == 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            with threads(1):
                for index in waiting:
                    results[index] = task(items[index])
        finally:
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, the other threads stop too

    with reusing_threads() as pool:
        pool.share(work, count)
    return results


def run_ranges(task: Callable[[int, int], R], n: int, size: int = 1 << 17) -> list[R]:
    """Call ``task(start, stop)`` on equal ranges of at most `size` that cover ``range(n)``."""
    if n <= size:
        return [task(0, n)]
    count = -(-n // size)
    return run(lambda k: task(k * n // count, (k + 1) * n // count), range(count))
