"""The one thread runner.

Numba's ``prange`` is not used: its OpenMP layer kills forked children, and its workqueue layer
aborts on concurrent calls. Threads are started per call, because a global pool hangs after
``fork``. Callers cut work by its size, never by the thread count, so results do not depend on it.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

from fastsmooth._runtime.options import whole_number

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("fastsmooth_threads", default=None)
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("fastsmooth_pool", default=None)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads inside a ``with`` block.

    The default is ``NUMBA_NUM_THREADS``, else ``OMP_NUM_THREADS``, else every core that the
    process may use. Results do not depend on the number of threads.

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
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def reusing_threads() -> Iterator[None]:
    """Let every `run` in a block share its threads, since starting one takes about 0.2 ms."""
    with ThreadPoolExecutor(max(thread_count() - 1, 1)) as pool:
        token = _pool.set(pool)
        try:
            yield
        finally:
            _pool.reset(token)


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

    shared = _pool.get()
    with nullcontext(shared) if shared else ThreadPoolExecutor(count - 1) as pool:
        others = [pool.submit(work) for _ in range(count - 1)]
        work()
    for other in others:
        other.result()
    return results


def run_ranges(task: Callable[[int, int], R], n: int, size: int = 1 << 17) -> list[R]:
    """Call ``task(start, stop)`` on equal ranges of at most `size` that cover ``range(n)``."""
    if n <= size:
        return [task(0, n)]
    count = -(-n // size)
    return run(lambda k: task(k * n // count, (k + 1) * n // count), range(count))
