"""The limits on a model's growth: the options, checked, and their defaults.

The defaults were chosen by cross-validation on real data; see ``asv_benchmarks/mars_accuracy.py``.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastsmooth._runtime.options import real_number, whole_number

MAX_TERMS = 2000

TAIL_COST = 100.0
"""The residual variances that a knot in a tail is charged."""

_KNOT_COST = 4.0
_EXPLORED_TERMS = 21
_TRIAL_FACTOR = 4


class Spans(NamedTuple):
    """Among a parent's rows, every `step`-th from rank `first` may be a knot.

    It needs `end` rows on either side, and with fewer than `tail` it is in a tail.
    """

    first: int
    step: int
    end: int
    tail: int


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
        return cls(n, inputs, degree, terms, number("threshold", 1), penalty, *spans)

    @property
    def cautious(self) -> bool:
        """Whether all knots are charged and interactions vetted: only under the default limits."""
        return self.threshold is None and self.min_span is None and self.end_span is None

    @property
    def knot_cost(self) -> float:
        """The residual variances by which a hinge must beat a term that has no knot."""
        return _KNOT_COST if self.cautious else 0.0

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
        tail = widened(min(support / 10, 2 * math.sqrt(support))) if self.end_span is None else 0
        return Spans(first, step, end, tail)

    def worthwhile(self, merit: float, noise: float, total: float, trial: bool) -> bool:
        """Whether a step is good enough, if it leaves a residual variance of `noise`.

        After steps taken on `trial`, it has to pay for those too.
        """
        if self.threshold is not None:
            return merit >= self.threshold * total
        # More rows, interactions and columns offer more candidates, and the best is luckier.
        luck = math.log(self.n) * (1 if self.max_degree == 1 else 1.5)
        least = max(luck - self.knot_cost, 3, 2 * math.log(self.inputs / 3))
        return merit >= noise * (max(_TRIAL_FACTOR * luck, least) if trial else least)

    def explores(self, terms: int) -> bool:
        """Whether to take a poor step on trial: the interaction x₀x₁ needs a parent first."""
        return self.threshold is None and self.max_degree > 1 and terms < _EXPLORED_TERMS


def _default_terms(n: int, inputs: int) -> int:
    return 1 + min(max(20, 2 * inputs), 200) + min(int(3 * math.cbrt(n)), 100)
