"""The limits on a model's growth: the options, checked, and their defaults."""

import math
from dataclasses import dataclass
from typing import Any

from fastsmooth._core.options import real_number, whole_number

MAX_TERMS = 2000


@dataclass(frozen=True)
class Rules:
    """The options of one fit. `inputs` counts the columns, a categorical one by its levels."""

    inputs: int
    max_degree: int
    max_terms: int
    threshold: float | None
    penalty: float
    min_span: int | None
    end_span: int | None

    @classmethod
    def read(cls, n: int, inputs: int, **options: Any) -> "Rules":
        """Check the options of `mars`, and fill in the defaults for n rows."""

        def count(name: str, low: int) -> int | None:
            given = options[name]
            return None if given is None else min(whole_number(given, name, low=low), n)

        def number(name: str, high: float) -> float | None:
            return None if options[name] is None else real_number(options[name], name, high=high)

        degree = whole_number(options["max_degree"], "max_degree", low=1)
        terms = count("max_terms", 1) or min(n, default_terms(n, inputs))
        if terms > MAX_TERMS:
            raise ValueError(f"max_terms must be at most {MAX_TERMS}; got {options['max_terms']}")
        penalty = number("penalty", 1e300)
        if penalty is None:
            penalty = 2.0 if degree == 1 else 3.0
        spans = count("min_span", 1), count("end_span", 0)
        return cls(inputs, degree, terms, number("threshold", 1), penalty, *spans)

    def spans(self, support: int, degree: int) -> tuple[int, int]:
        """The rows between knots and beyond the end ones, for a parent of `support` rows."""
        step = int(-math.log2(-math.log(0.95) / (self.inputs * max(support, 1))) / 2.5)
        end = int(3 + math.log2(20 * self.inputs)) * (3 if degree else 1)
        return self.min_span or step, end if self.end_span is None else self.end_span

    def worthwhile(self, gain: float, rss: float, total: float, n: int) -> bool:
        """Whether a step that lowers the RSS by `gain` should be taken."""
        return gain >= (0.001 if self.threshold is None else self.threshold) * total


def default_terms(n: int, inputs: int) -> int:
    """The default for `max_terms`."""
    return min(200, max(20, 2 * inputs)) + 1
