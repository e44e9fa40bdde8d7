"""The error for missing values: where they are, and what leaving them out would cost."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.frames import quoted


class Missing(NamedTuple):
    """How many values an argument misses, and which of its columns miss any."""

    argument: str
    total: int
    columns: Sequence[bool] | NDArray[np.bool_] = ()
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, argument: str, values: Any, names: Sequence[str] | None = None) -> "Missing":
        """Count the NaN in an array with a row for each observation."""
        missing = np.isnan(values).reshape(len(values), -1)
        return cls(argument, int(missing.sum()), missing.any(axis=0), names)

    def __str__(self) -> str:
        text = f"{self.argument} has {self.total} missing value(s)"
        if not self.names and len(self.columns) < 2:
            return text
        positions = np.flatnonzero(self.columns).tolist()
        labels = [self.names[j] for j in positions] if self.names else positions
        return f"{text} in the column(s) {quoted(labels)}"


def refuse_missing(arguments: Iterable[Missing], left: Any, rows: int) -> NoReturn:
    """Raise the error. `left` counts the rows that could be used: in all, or for each curve."""
    where = " and ".join(str(missing) for missing in arguments if missing.total)
    fewest, most = np.min(left), np.max(left)
    kept = f"{most}" if fewest == most else f"for each curve {fewest} to {most}"
    raise ValueError(
        f'{where} (NaN, NaT, null or masked); pass nan_policy="omit" to leave those rows out, '
        f"which keeps {kept} of the {rows} rows"
    )
