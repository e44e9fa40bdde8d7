"""The language of `terms`. It is parsed, and never evaluated."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import chain, combinations
from typing import Any, NamedTuple, NoReturn, TypeVar

from fastsmooth._data.axis import seconds_in
from fastsmooth._data.frames import quoted
from fastsmooth._runtime.options import real_number, whole_number
from fastsmooth._splines.solve.shapes import read_shapes

T = TypeVar("T")

MOST_FUNCTIONS = 1000
"""The largest `k`."""
_MOST_FACTORS = 6
"""In one product. ``a*b*...`` doubles its terms with each."""

_NAME = r"[^\W\d][\w.]*"
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"""`[^`]+`|"[^"]*"|'[^']*'|{_NUMBER}|{_NAME}|\S""")
_OPTIONS = {
    "s": ("k", "by", "period", "shape", "lam"),
    "te": ("k", "by", "period", "lam"),
    "ti": ("k", "by", "period", "lam"),
    "re": ("by", "lam"),
}
_WORDS = {"None": None, "inf": float("inf")}


class Term(NamedTuple):
    """A term as it was written. `kind` is "s", "te", "ti", "re", or "" for a product of columns.

    `k`, `period` and `lam` have an entry for each column, None where it was not given. A period
    is a number, or a duration as text.
    """

    kind: str
    columns: tuple[str, ...]
    by: str | None = None
    k: tuple[int | None, ...] = ()
    period: tuple[float | str | None, ...] = ()
    lam: tuple[float | None, ...] = ()
    shape: tuple[str, ...] = ()
    has_twin: bool = False
    """Whether another term differs from it only in its period, as a trend does from a season."""

    @property
    def is_smooth(self) -> bool:
        """Whether it is made of splines."""
        return self.kind in ("s", "te", "ti")

    def unconstrained(self) -> "Term":
        """The same columns, with no shape and every λ free."""
        return self._replace(lam=(None,) * len(self.lam), shape=())

    @property
    def all_columns(self) -> tuple[str, ...]:
        """The columns, and then that of `by`."""
        return self.columns if self.by is None else (*self.columns, self.by)

    @property
    def name(self) -> str:
        """The term without its options, but for `by`, and a period that tells it from a twin."""
        columns = list(map(_written, self.columns))
        if not self.kind:
            return ":".join(columns)
        by = [] if self.by is None else [f"by={_written(self.by)}"]
        if self.has_twin and any(self.period):
            periods = ", ".join(f'"{p}"' if isinstance(p, str) else repr(p) for p in self.period)
            by.append(f"period={periods}" if len(columns) == 1 else f"period=({periods})")
        return f"{self.kind}({', '.join(columns + by)})"

    @property
    def identity(self) -> tuple[Any, ...]:
        """What two ways to write one term have in common. Later entries may go unsaid."""
        periods = frozenset(
            pair for pair in zip(self.columns, self.period, strict=False) if pair[1]
        )
        return self.kind, frozenset(self.columns), self.by, periods


def smooth_of(column: str) -> Term:
    """``s(column)``."""
    return _call("s", [column], {})


def parse_terms(text: Any) -> list[Term]:
    """The terms of some text, in its order."""
    if not isinstance(text, str):
        raise TypeError(f'terms must be text, such as "s(x) + z"; got {type(text).__name__}')
    parser = _Parser(text)
    found = [term for terms in parser.separated(parser.summand, "+") for term in terms]
    parser.expect("", "'+' or the end")
    unique: dict[Any, Term] = {}
    for term in found:
        if term.kind and term.identity in unique:
            raise ValueError(f"terms holds {term.name} twice; give it once")
        unique.setdefault(term.identity, term)
    stems = Counter(identity[:3] for identity in unique)
    return [term._replace(has_twin=stems[key[:3]] > 1) for key, term in unique.items()]


def _written(column: str) -> str:
    return column if re.fullmatch(_NAME, column) else f"`{column}`"


class _Parser:
    """Recursive descent. The empty token marks the end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = ["", "", *reversed(_TOKEN.findall(text))]

    def separated(self, read: Callable[[], T], separator: str) -> list[T]:
        items = [read()]
        while self._take(separator):
            items.append(read())
        return items

    def expect(self, token: str, wanted: str) -> None:
        if not self._take(token):
            self._refuse(wanted)

    def summand(self) -> list[Term]:
        if self._take("1"):
            return []
        if self._tokens[-2] == "(":
            return [self._function()]
        parts = self.separated(lambda: self.separated(self._column, ":"), "*")
        if sum(map(len, parts)) > _MOST_FACTORS:
            raise ValueError(f"a product in terms may have at most {_MOST_FACTORS} columns")
        chosen = (c for size in range(len(parts)) for c in combinations(parts, size + 1))
        return [Term("", tuple(dict.fromkeys(chain(*c)))) for c in chosen]

    def _function(self) -> Term:
        if self._tokens[-1] not in _OPTIONS:
            self._refuse("s(), te(), ti(), re() or a column")
        kind, _ = self._tokens.pop(), self._tokens.pop()
        arguments = self.separated(self._argument, ",")
        self.expect(")", "',' or ')'")
        options = {key: value for key, value in arguments if key}
        columns = [value for key, value in arguments if not key]
        if len(options) + len(columns) < len(arguments):
            raise ValueError(f"{kind}() in terms has an option twice; give it once")
        return _call(kind, columns, options)

    def _argument(self) -> tuple[str, Any]:
        if self._tokens[-2] != "=":
            return "", self._column()
        key, _ = self._tokens.pop(), self._tokens.pop()
        if key == "by":
            return key, self._column()
        if not self._take("("):
            return key, self._value()
        values = tuple(self.separated(self._value, ","))
        self.expect(")", "',' or ')'")
        return key, values

    def _column(self) -> str:
        token = self._tokens[-1]
        if not re.fullmatch(rf"`.+`|{_NAME}", token, re.DOTALL):
            self._refuse("a column, with backticks around an odd name")
        return self._tokens.pop().strip("`")

    def _value(self) -> Any:
        token = self._tokens[-1]
        if re.fullmatch(_NUMBER, token):
            return (int if token.lstrip("-").isdigit() else float)(self._tokens.pop())
        if not re.fullmatch(rf"""["'].*["']|{_NAME}""", token):
            self._refuse("a number or text")
        return _WORDS.get(token, self._tokens.pop().strip("\"'"))

    def _take(self, token: str) -> bool:
        return self._tokens[-1] == token and self._tokens.pop() == token

    def _refuse(self, wanted: str) -> NoReturn:
        found = repr(self._tokens[-1]) if self._tokens[-1] else "the end"
        raise ValueError(f"cannot read terms={self._text!r}: expected {wanted}, but found {found}")


def _call(kind: str, columns: list[str], options: dict[str, Any]) -> Term:
    """Check the columns and options of a function."""
    kind = "te" if kind == "s" and len(columns) > 1 else kind
    name, count = Term(kind, tuple(columns)).name, len(columns)
    if count not in ((2, 3) if kind in ("te", "ti") else (1,)) or len(set(columns)) < count:
        raise ValueError(
            f"cannot fit {name}: s() and re() take one column, and te() and ti() two or three "
            "different ones"
        )
    if unknown := [key for key in options if key not in _OPTIONS[kind]]:
        raise ValueError(
            f"{name} has no option {quoted(unknown)}; it takes {quoted(_OPTIONS[kind])}"
        )

    def each(key: str, check: Callable[[Any, str], Any]) -> tuple[Any, ...]:
        values = options.get(key)
        values = values if isinstance(values, tuple) else (values,) * count
        if len(values) != count:
            raise ValueError(f"{key} in {name} must be one value, or one for each column")
        return tuple(None if v is None else check(v, f"{key} in {name}") for v in values)

    k = each("k", lambda value, what: whole_number(value, what, low=4, high=MOST_FUNCTIONS))
    period, lam = each("period", _period), each("lam", real_number)
    shape = read_shapes(options.get("shape"), 3, periodic=False)
    if "nonnegative" in shape or (shape and period[0]):
        raise ValueError(
            f"{name} sums to 0, so it cannot be nonnegative, nor have both a shape and a period"
        )
    return Term(kind, tuple(columns), options.get("by"), k, period, lam, shape)


def _period(value: Any, name: str) -> float | str:
    if isinstance(value, str):
        seconds_in(value)
        return value
    return real_number(value, name, low=1e-100, high=1e100)
