"""The limits on a model's growth: the options, checked, and their defaults.

The defaults were chosen by cross-validation on real data; see ``asv_benchmarks/mars_accuracy.py``.
"""

import math
from collections.abc import Set
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.tables import Schema
from fastsmooth._runtime.compile import Ints
from fastsmooth._runtime.options import flag, real_number, whole_number

MAX_TERMS = 2000
MAX_LEVELS = 1 << 16

# The roles of a column: knots at edges, knots between edges too, no knots, and categories.
EXACT, BINNED, LINEAR_ONLY, CATEGORICAL = range(4)

TAIL_COST = 100.0
"""The residual variances that a knot in a long tail is charged."""

KNOT_COST = 4.0
"""The residual variances that any other knot is charged, so that a line beats a doubtful bend."""

_FEWEST_ROWS = 5
"""The rows on which a term must rest; with under 100 rows in all, one in twenty."""

_TRIAL_STEPS = 8
_EXPLORED_TERMS = 21


class Spans(NamedTuple):
    """Among a parent's rows, every `step`-th from rank `first` may be a knot.

    It needs `end` rows on either side, and with fewer than `tail` it is in a tail. A line or a
    level must set `fewest` rows apart from the others.
    """

    first: int
    step: int
    end: int
    tail: int
    fewest: int


class TrialSteps(NamedTuple):
    """The steps since the last that proved worthwhile: their number, fall in RSS and charges."""

    steps: int = 0
    gain: float = 0.0
    charges: float = 0.0


@dataclass(frozen=True)
class Rules:
    """The options of a fit to n rows. `inputs` counts columns, a categorical one by its levels."""

    n: int
    inputs: int
    max_degree: int
    max_terms: int
    threshold: float | None
    penalty: float
    min_span: int | None
    end_span: int | None
    cautious: bool
    least_noise: float = 0.0
    """What the residual variance is known to reach, in the units of the rows."""

    @classmethod
    def read(cls, n: int, inputs: int, **options: Any) -> "Rules":
        """Check the options of `mars`, and fill in the defaults."""

        def count(name: str, low: int) -> int | None:
            given = options[name]
            return None if given is None else min(whole_number(given, name, low=low), n)

        def number(name: str, high: float) -> float | None:
            return None if options[name] is None else real_number(options[name], name, high=high)

        degree = whole_number(options["max_degree"], "max_degree", low=1)
        terms = count("max_terms", 1) or min(n, _default_terms(n, inputs))
        if terms > MAX_TERMS:
            raise ValueError(f"max_terms must be at most {MAX_TERMS}; got {options['max_terms']}")
        penalty = number("penalty", 1e300)
        if penalty is None:
            penalty = 2.0 if degree == 1 else 3.0
        spans = count("min_span", 1), count("end_span", 0)
        cautious = flag(options["cautious"], "cautious")
        return cls(n, inputs, degree, terms, number("threshold", 1), penalty, *spans, cautious)

    @property
    def knot_cost(self) -> float:
        """The residual variances by which a hinge must beat a term that has no knot."""
        return KNOT_COST if self.cautious else 0.0

    def spans(self, support: int, degree: int) -> Spans:
        """Where the knots may be, for a parent of some degree that is not 0 on `support` rows.

        The spans are Friedman's. The tails are wider, and grow with the rows: a few extreme values
        would otherwise set the slope on which all new extremes are predicted.
        """

        def widened(rows: float) -> int:
            return int(3 * rows if degree else min(rows, support / 4))

        step = int(-math.log2(-math.log(0.95) / (self.inputs * max(support, 1))) / 2.5)
        end = widened(int(3 + math.log2(20 * self.inputs)))
        step, end = self.min_span or step, end if self.end_span is None else self.end_span
        first = end + max(support - 2 * end - 1, 0) % step // 2  # a centred grid
        tail = widened(min(support / 10, 2 * math.sqrt(support))) if self.cautious else 0
        fewest = min(_FEWEST_ROWS, self.n // 20) if self.cautious else 0
        return Spans(first, step, max(end, fewest), tail, fewest)

    def worthwhile(self, trial: TrialSteps, noise: float, total: float) -> bool:
        """Whether some steps together are good enough, if they leave a variance of `noise`."""
        if self.threshold is not None:
            return trial.gain >= self.threshold * total
        # More rows, interactions and columns offer more candidates, and the best is luckier.
        luck = math.log(self.n) * (1 if self.max_degree == 1 else 1.5)
        if trial.steps == 1:
            least = max(luck - self.knot_cost, 3, 2 * math.log(self.inputs / 3))
        else:  # each step must beat the luckiest column, and the run its choice of length
            least = luck + trial.steps * max(luck - self.knot_cost, 1 + 2 * math.log(self.inputs))
        return trial.gain >= noise * (least + trial.charges)

    def explores(self, trial: TrialSteps, terms: int) -> bool:
        """Whether to take one more poor step on trial.

        One hinge does little for a wave, whose variance still counts as noise; several do much.
        And the interaction x₀x₁ needs a parent first.
        """
        seeks_parent = self.max_degree > 1 and terms < _EXPLORED_TERMS
        return self.threshold is None and (trial.steps < _TRIAL_STEPS or seeks_parent)


def read_roles(schema: Schema, linear: Any) -> Ints:
    """How each column may enter the model."""
    p = schema.width
    roles = np.full(p, EXACT)
    if isinstance(linear, bool | np.bool_):
        linear = [linear] * p
    several = isinstance(linear, Set) or np.ndim(linear)
    items = [] if linear is None else list(linear) if several else [linear]
    if len(items) == p and all(isinstance(item, bool | np.bool_) for item in items):
        items = np.flatnonzero(items).tolist()
    for item in items:
        if isinstance(item, str) and item in schema.labels:
            roles[schema.labels.index(item)] = LINEAR_ONLY
        elif isinstance(item, Integral) and not isinstance(item, bool) and -p <= int(item) < p:
            roles[int(item)] = LINEAR_ONLY
        else:
            raise ValueError(
                f"linear must hold column names of X or positions from 0 to {p - 1}, or be a mask "
                f"of length {p}; got {item!r}"
            )
    for j, levels in schema.levels.items():
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"X[{schema.labels[j]!r}] has {len(levels)} categories, and the limit is "
                f"{MAX_LEVELS}; drop the column or merge its rare categories"
            )
        roles[j] = CATEGORICAL
    return roles


def _default_terms(n: int, inputs: int) -> int:
    return 1 + min(max(20, 2 * inputs), 200) + min(int(3 * math.cbrt(n)), 100)
