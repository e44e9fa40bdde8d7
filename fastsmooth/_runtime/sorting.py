"""Sorting rows by x, and putting results back in the input's order.

``np.sort`` on integers is several times faster than ``np.argsort``, so each row's number is packed
under the leading bits of its x. Rows whose leading bits agree are then put right.
"""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, IntsOut, Out2, inline, loop
from fastsmooth._runtime.lanes import prefetch
from fastsmooth._runtime.threads import run, run_ranges, thread_count

IN_ORDER: Ints = np.empty(0, np.int64)
"""Stands for the order of rows that were sorted already."""

_TINY = 256
_SMALL = 2048
"""Up to this many rows, NumPy alone is quicker."""

_SHORT_RUN = 24
"""A run of fewer keys than this is sorted by insertion."""

_RANGE = 1 << 17
"""The values in one thread's task."""

_AHEAD = 128
"""Rows are fetched this far ahead, or a gather from beyond the cache takes four times as long."""


def tie_starts(x: Floats) -> Ints | None:
    """Where each distinct value of sorted x begins, then the size of x; None if nothing ties."""
    changes = x[1:] != x[:-1]
    if np.count_nonzero(changes) == changes.size:
        return None
    return np.flatnonzero(np.concatenate(([True], changes, [True])))


def take_rows(values: Floats, order: Ints) -> Floats:
    """``values[order]`` for a permutation or `IN_ORDER`, on all threads."""
    return values.take(order, 0) if 0 < order.size <= _SMALL else _move(values, order, False)


def put_rows(values: Floats, order: Ints) -> Floats:
    """The reverse of `take_rows`."""
    if 0 < order.size <= _SMALL:
        target = np.empty(values.shape)
        target[order] = values
        return target
    return _move(values, order, True)


def _move(values: Floats, order: Ints, scatter: bool) -> Floats:
    if not order.size:
        return values
    source = np.ascontiguousarray(values).reshape(order.size, -1)
    target = np.empty(source.shape)
    run_ranges(
        lambda start, stop: _move_rows(source, order, scatter, start, stop, target),
        order.size,
        max(1, _RANGE // max(source.shape[1], 1)),
    )
    return target.reshape(values.shape)


def argsort(x: Floats) -> Ints:
    """The stable order of finite x, or `IN_ORDER`."""
    head = x[:16].tolist()  # which spares most unsorted x a pass
    if head == sorted(head) and not np.count_nonzero(x[1:] < x[:-1]):
        return IN_ORDER
    n = x.size
    if _TINY < n <= _SMALL:  # without ties any sort is stable, and the default is much quicker
        order = x.argsort()
        if tie_starts(x.take(order)) is None:
            return order
    if n <= _SMALL:
        return x.argsort(kind="stable")
    row_bits = (n - 1).bit_length()
    keys = np.empty(n, np.int64)
    run_ranges(lambda start, stop: _pack(x, row_bits, start, stop, keys), n)
    _sort_in_place(keys)
    # A run belongs to the range that it starts in, so the ranges are moved to whole runs.
    cuts = np.searchsorted(keys, keys[::_RANGE] >> row_bits << row_bits).tolist()

    def finish(cut: tuple[int, int]) -> None:
        part = keys[cut[0] : cut[1]]
        long_runs = np.empty(2 * (part.size // _SHORT_RUN + 1), np.int64)
        count = _order_runs(x, row_bits, part, long_runs)
        for start, stop in long_runs[:count].reshape(-1, 2).tolist():
            part[start:stop].sort()
        part &= (1 << row_bits) - 1

    run(finish, list(zip(cuts, [*cuts[1:], n], strict=True)))
    return keys


def _sort_in_place(keys: Ints) -> None:
    """Split about medians, then sort the parts. The keys are distinct, so any split is as good."""
    parts = [keys]
    while len(parts) < thread_count() and parts[0].size > _RANGE:
        run(lambda part: part.partition(part.size // 2), parts)
        parts = [half for part in parts for half in np.split(part, [part.size // 2])]
    run(lambda part: part.sort(), parts)


@inline
def select(values: Floats, first: int, stop: int, rank: int) -> float:
    """``sorted(values[first:stop])[rank]``, by Hoare's method. No later value is left smaller."""
    low, high, wanted = first, stop - 1, first + rank
    while low < high:
        pivot, i, j = values[wanted], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < wanted else low, j if wanted < i else high
    return values[wanted]


@inline
def _ordered_bits(value: float) -> int:
    """An integer that sorts as the float does. Adding 0 makes -0.0 tie with 0.0."""
    bits = np.float64(value + 0.0).view(np.int64)
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)  # type: ignore[return-value]


@loop
def _pack(x: In, row_bits: int, start: int, stop: int, keys: IntsOut) -> None:
    for i in range(start, stop):
        keys[i] = (_ordered_bits(x[i]) >> row_bits << row_bits) | i


@loop
def _order_runs(x: In, row_bits: int, keys: IntsOut, long_runs: IntsOut) -> int:
    """Key each run of equal leading bits by x's remaining bits; sort it if short, else list it."""
    mask = (1 << row_bits) - 1
    count = start = 0
    while start < keys.size:
        stop = start + 1
        while stop < keys.size and keys[stop] >> row_bits == keys[start] >> row_bits:
            stop += 1
        if stop - start > 1:
            short = stop - start < _SHORT_RUN
            in_order = True
            for i in range(start, stop):
                row = keys[i] & mask
                # Centred on 0, so that the shift cannot overflow.
                remaining = (_ordered_bits(x[row]) & mask) - (1 << (row_bits - 1))
                key = (remaining << row_bits) | row
                j = i
                while short and j > start and keys[j - 1] > key:
                    keys[j] = keys[j - 1]
                    j -= 1
                keys[j] = key
                in_order &= j == start or keys[j - 1] < key
            if not in_order:
                long_runs[count], long_runs[count + 1] = start, stop
                count += 2
        start = stop
    return count


@loop
def _move_rows(
    source: In2, order: IntsIn, scatter: bool, start: int, stop: int, target: Out2
) -> None:
    m = source.shape[1]
    for i in range(start, stop):
        here, there = np.uint64(i), np.uint64(order[np.uint64(i)])
        if not scatter:
            here, there = there, here
            prefetch(source, m * order[np.uint64(min(i + _AHEAD, stop - 1))])
        if m == 1:
            target[there, 0] = source[here, 0]
        else:
            for j in range(m):
                target[there, j] = source[here, j]
