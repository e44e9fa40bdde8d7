"""The amounts of smoothing that users give."""

from typing import Any

from fastsmooth._data.arrays import as_floats
from fastsmooth._runtime.compile import Floats

MAX_CANDIDATES = 10_000


def read_amounts(values: Any, name: str, m: int, *, positive: bool = False) -> Floats:
    """An amount of smoothing, as candidates of shape (k, 1) or one for each curve, (1, m)."""
    array = as_floats(values, name)
    if not array.size or (array.ndim > 1 and array.shape != (1, m)):
        raise ValueError(
            f"{name} must be a number, a sequence of candidates, or one value for each curve, "
            f"of shape (1, {m}); got shape {array.shape}"
        )
    if array.ndim == 1 and array.size > MAX_CANDIDATES:
        raise ValueError(
            f"{name} has {array.size:,} candidates, and the limit is {MAX_CANDIDATES:,}; "
            "give fewer, or leave it out to search them all"
        )
    allowed = array > 0 if positive else array >= 0
    if not allowed.all():
        limit = "positive" if positive else "0 or more"
        raise ValueError(f"{name} must be {limit}; got {array[~allowed][0]}")
    return array.copy() if array.ndim == 2 else array.reshape(-1, 1).copy()


def read_lam_or_df(lam: Any, df: Any, m: int, rss: Any = None) -> Floats | None:
    """Whichever of `lam`, `df` and `rss` was given, as `read_amounts` returns it."""
    amounts = {"lam": lam, "df": df, "rss": rss}
    given = [name for name, amount in amounts.items() if amount is not None]
    if len(given) > 1:
        raise ValueError(
            f"{given[0]} and {given[1]} both set the amount of smoothing; give only one"
        )
    return read_amounts(amounts[given[0]], given[0], m) if given else None
