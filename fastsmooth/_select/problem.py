"""What a method provides so that its smoothness can be chosen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums, automatic, price_of_df
from fastsmooth._select.noise import Noise, measure_noise
from fastsmooth._select.search import Scores

MOST_UNPOOLED = 1 << 16
"""Up to this many rows, a search scores them as they are."""


class Problems(Protocol):
    """Rows made ready for one method. Its curves may need different problems, as on own knots."""

    def split(self, given: Floats | None, shared: bool) -> Iterable[tuple[Ints, "Problem"]]:
        """Problems that cover the columns, for some amounts or all, to be `shared` or not."""


class Problem(ABC):
    """Some curves, ready to be fitted at any amount of smoothing.

    An amount, or *value*, is what the user would pass (λ, a bandwidth, a number of knots).
    """

    batch = 1
    """How many values `sums` takes for about the price of one."""

    def __init__(
        self, rows: Source, rule: Rule, period: float = 0.0, noise: Noise | None = None
    ) -> None:
        self.rows, self.rule, self.period, self._known_noise = rows, rule, period, noise

    @abstractmethod
    def scan(self) -> Floats:
        """Positive values for a search to start from: a column for all curves, or one for each."""

    @abstractmethod
    def sums(self, values: Floats) -> Sums:
        """The sums for values of shape (k, 1) or (k, m).

        A value that cannot be fitted has infinite squares. A NaN value asks for nothing.
        """

    @abstractmethod
    def solve(self, values: Floats, columns: Ints) -> Iterable[tuple[Ints, Any]]:
        """Models that cover some columns, given one value for all of those or one for each."""

    @property
    @abstractmethod
    def rounding(self) -> Floats:
        """The mean squared error of each curve that rounding alone may cause."""

    @property
    def tolerance(self) -> float:
        """How closely a search pins the logarithm of the value; ``inf`` to scan only.

        The default suits λ, of which 5% is about 1% of df. Named criteria promise their minimum.
        """
        return 0.05 if self.rule.is_automatic else 0.002

    @property
    def widest_gap(self) -> float:
        """The longest stretch of x without a row, if that is known; or else any bound on it."""
        return np.inf

    def values_for(self, given: Floats) -> Floats:
        """The values that the user's numbers stand for. Override to take `df` for λ."""
        return given

    def within_reach(self, given: Floats) -> Floats:
        """The user's numbers, lowered where they ask for more than these rows can hold."""
        return given

    def split(self, given: Floats | None, shared: bool) -> Iterable[tuple[Ints, "Problem"]]:
        """As `Problems.split`: this one covers all its curves."""
        return [(np.arange(self.rows.n_curves), self)]

    @property
    def is_long(self) -> bool:
        """Whether there are so many rows that a search could pool them."""
        return self.rows.n_rows > MOST_UNPOOLED

    @property
    def on_rows(self) -> "Callable[[Sample], Problem] | None":
        """The same problem for other rows, if a search gains by pooling these ones."""
        return None

    def on_stretches(self, rough: Floats) -> "Problem":
        """The problem for the `rough` end of its scan, perhaps on a draw of the rows."""
        return self

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        """What `solve` would give at some points, with a column for each of `columns`."""
        curves = np.empty((x.size, columns.size))
        for own, model in self.solve(values, columns):
            curves[:, np.searchsorted(columns, own)] = model.evaluate(x, 0)
        return curves

    def score(self, values: Floats, price: Floats | None = None) -> Scores:
        """`score_of` the sums for some values."""
        return self.score_of(self.sums(values), price)

    def score_of(self, sums: Sums, price: Floats | None) -> Scores:
        """The rule's criterion. Scores at the level of rounding tie, so the smoothest is taken."""
        if self.rule.is_automatic:
            scores = automatic(sums, self.price if price is None else price)
            # A fit that tells near ties apart has slopes there that throw it far out between them.
            scores = np.where(sums.df > self.noise.most_df + 0.5, np.inf, scores)
        else:
            scores = self.rule.named_score(sums)
        return Scores(np.maximum(scores, self.rounding), sums.df)

    @cached_property
    def noise(self) -> Noise:
        """The noise of each curve."""
        return self._known_noise or noise_for(self.rows, self.rule, self.period)

    @cached_property
    def price(self) -> Floats:
        """`price_of_df` for each curve."""
        return price_of_df(self.noise, self.rows.total_weight)

    @cached_property
    def y_range(self) -> Floats:
        """The smallest and the largest y of each curve, as two rows."""
        return self.rows.y_range


class RaggedProblem(Problem):
    """A problem whose curves each have their own rows. Its models are `RaggedModel`s."""

    rows: Ragged  # type: ignore[assignment]
    is_long = False

    def __init__(self, rows: Ragged, rule: Rule, noise: Noise | None = None) -> None:
        super().__init__(rows, rule, noise=noise)  # type: ignore[arg-type]

    @property
    def widest_gap(self) -> Any:
        """That of each curve."""
        return self.rows.widest_gap

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        """Here x has a column of increasing points for each of `columns`."""
        ((_, model),) = self.solve(values, columns)
        points = Runs(x.T.ravel(), np.arange(columns.size + 1) * len(x))
        return model.evaluate_runs(points, 0).reshape(columns.size, -1).T


def noise_for(rows: Source | Ragged, rule: Rule, period: float) -> Noise:
    """The noise as a rule sees it. The named criteria take it to be independent."""
    return measure_noise(rows, rule.correlation if rule.is_automatic else 0.0, period)


def by_value(values: Floats | Ints, m: int) -> Iterator[tuple[Any, Ints]]:
    """Each distinct value among those of m curves, with the columns that have it."""
    for value in dict.fromkeys(values.tolist()):
        yield value, np.flatnonzero(np.broadcast_to(values, m) == value)
