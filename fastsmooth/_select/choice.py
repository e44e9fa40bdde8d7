"""Choosing for every curve of the data: each its own amount of smoothing, or one for all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import flag
from fastsmooth._runtime.threads import run
from fastsmooth._select.outliers import price_on_second_look
from fastsmooth._select.plateau import off_plateaus
from fastsmooth._select.pooled import ever_finer
from fastsmooth._select.problem import Problem, Problems
from fastsmooth._select.search import Path, Scores, minimize, refine
from fastsmooth._select.swings import swings, without_swings

S = TypeVar("S", bound=Source)

_MOST_KEPT = 64
"""Many problems, each with its own rows, would outweigh y; so the others are made anew."""

_ROWS_IN_A_BLOCK = 1 << 16
_ROWS_A_CURVE = 16
"""What a curve's own results weigh, so that a block of tiny curves stays in the cache too."""

BLOCKS_AT_A_TIME = 32


class Choice(NamedTuple):
    """A value for all curves or one for each, and the path to it; None if it was given."""

    values: Floats
    path: NDArray[Any] | None

    @classmethod
    def best_on(cls, path: Path) -> "Choice":
        """The lowest point of each curve's path."""
        return cls(path.value[path.best()], path.records())


class Piece(NamedTuple):
    """Some columns of y, in increasing order; their model; and their paths, one a column."""

    columns: Ints
    model: Any
    path: NDArray[Any] | None


def fit_curves(
    data: SourceData[S],
    prepare: Callable[[S], Problems],
    given: Floats | None,
    shared: bool,
    prepare_ragged: Callable[[Ragged], Problems] | None = None,
) -> Iterator[Piece]:
    """Yield models that cover the curves that have rows. `given` is from `read_amounts`, or None.

    With `prepare_ragged`, short curves on their own rows are fitted many at a time. Any that its
    problems leave out go one by one.
    """
    sets, blocks = _sets_and_blocks(data, prepare_ragged is not None)

    def problems_of(columns: Ints, ragged: bool) -> Problems:
        if ragged and prepare_ragged and isinstance(data, Data):
            return prepare_ragged(data.ragged(columns))
        return prepare(data.sample(columns))

    common_path = None
    if flag(shared, "shared") and data.n_curves > 1 and (given is None or len(given) > 1):
        makers: list[Callable[[], Problems]]
        makers = [partial(problems_of, columns, False) for columns in sets]
        makers += [partial(problems_of, columns, True) for columns in blocks]
        if makers:
            value, common_path = choose_for_all(makers, given, data.has_own_rows)
            given = value[None]

    def pieces_of(group: Ints, ragged: bool) -> Iterator[Piece]:
        left = np.ones(group.size, bool)
        for part, problem in problems_of(group, ragged).split(amounts_of(given, group), False):
            columns, left[part] = group[part], False
            own_given = amounts_of(given, columns)
            if own_given is not None and data.has_own_rows:
                own_given = problem.within_reach(own_given)
            values, path = choose(problem, own_given)
            if common_path is not None:
                path = np.broadcast_to(common_path, (len(common_path), columns.size))
            for own, model in problem.solve(values, np.arange(columns.size)):
                yield Piece(columns[own], model, None if path is None else take_columns(path, own))
        for column in group[left, None] if ragged else ():
            with naming(data, column):
                yield from pieces_of(column, False)

    for group in sets:
        with naming(data, group):
            yield from pieces_of(group, False)
    for start in range(0, len(blocks), BLOCKS_AT_A_TIME):
        some = blocks[start : start + BLOCKS_AT_A_TIME]
        yield from chain(*run(lambda block: list(pieces_of(block, True)), some))


@contextmanager
def naming(data: SourceData[S], columns: Ints) -> Iterator[None]:
    """Let an error say which curve it is about, if the curves have their own rows."""
    try:
        yield
    except ValueError as error:
        if not data.has_own_rows:
            raise
        raise ValueError(f"for {data.name_of(columns[0])}, {error}") from error


def _sets_and_blocks(data: SourceData[S], takes_ragged: bool) -> tuple[list[Ints], list[Ints]]:
    """The curves: in sets that share their rows, and in blocks of short ones that do not."""
    if not (takes_ragged and data.many and isinstance(data, Data)):
        return data.groups(), []
    sets, alone = data.shares()
    if not alone.size:
        return sets, []
    costs = np.cumsum(np.broadcast_to(data.rows_used(), data.n_curves)[alone] + _ROWS_A_CURVE)
    return sets, np.split(alone, np.flatnonzero(np.diff(costs // _ROWS_IN_A_BLOCK)) + 1)


def choose(problem: Problem, given: Floats | None) -> Choice:
    """Each curve's amount: the one given, the best of those given, or the best of all."""
    if given is not None and len(given) == 1:
        return Choice(problem.values_for(given)[0], None)
    return Choice.best_on(search(problem, given))


def search(problem: Problem, given: Floats | None) -> Path:
    """The scores of the given amounts, or of as many as it takes to find the best of all."""
    if given is not None:
        return _search_from(problem, problem.values_for(given), is_scan=False)
    if problem.rule.is_automatic and problem.is_long and (path := _search_long(problem)):
        return path
    return _search_from(problem, problem.scan())


def _search_from(problem: Problem, values: Floats, is_scan: bool = True) -> Path:
    """The scores of some values, and if they are a scan, of more about the best of them."""
    values = np.sort(values, axis=0) if is_scan else values
    sums = problem.sums(values)

    def path_at(price: Floats | None, asked: NDArray[np.bool_] | None = None) -> Path:
        own = values if asked is None else np.where(asked, values, np.nan)
        path = Path.at(own, problem.score_of(sums, price))
        score = partial(problem.score, price=price)
        return refine(score, path, problem.batch, problem.tolerance) if is_scan else path

    path = path_at(None)
    if not problem.rule.is_automatic:
        return path
    df = path.df[path.best()]
    price = price_on_second_look(problem, df)
    if np.count_nonzero(raised := price > problem.price):
        path = path.replaced(raised, path_at(price, raised))
        df = path.df[path.best()]
    if is_scan:  # a user's few candidates do not show what lies between them
        path, price = off_plateaus(path, df, price, problem.noise, path_at)
    return without_swings(path, price, problem.noise.correlation, partial(swings, problem))


def _search_long(problem: Problem) -> Path | None:
    """The path of very many rows: on cells of them, or else among the fits too rough for cells.

    It is None if the problem gains nothing by cells, or has curves of both kinds.
    """
    pooled = None
    for pooled in ever_finer(problem):
        on_cells = _search_from(pooled, pooled.scan())
        if pooled.resolves(on_cells.df[on_cells.best()]):
            return on_cells
    if not pooled:
        return None
    # The two ranges overlap, so that a minimum near the limit of the cells is inside both.
    smooth = on_cells.value[pooled.is_finer_than(2 * on_cells.df)]
    scan = problem.scan()
    count = scan[:, 0].searchsorted(smooth.min(initial=np.inf)) + 1
    stretches = problem.on_stretches(scan[:count])
    rough = _search_from(stretches, scan[: count + -count % stretches.batch])
    # Cells score the smooth fits well, whatever detail they hide.
    on_each = [pooled.is_finer_than(path.df[path.best()]) for path in (on_cells, rough)]
    is_smooth = on_each[0] & on_each[1]
    return on_cells if is_smooth.all() else None if is_smooth.any() else rough


def amounts_of(given: Floats | None, columns: Ints) -> Floats | None:
    """The amounts that concern some columns."""
    return take_columns(given, columns) if given is not None and given.shape[1] > 1 else given


def choose_for_all(
    makers: list[Callable[[], Problems]], given: Floats | None, has_own_rows: bool
) -> Choice:
    """The one amount with the lowest mean score over the curves."""

    def made(some: list[Callable[[], Problems]]) -> Iterator[Problem]:
        for make in some:
            yield from (problem for _, problem in make().split(given, True))

    kept = list(made(makers[:_MOST_KEPT]))

    def problems() -> Iterator[Problem]:
        yield from kept
        yield from made(makers[_MOST_KEPT:])

    voters: Any = slice(None)
    if kept[0].rule.is_automatic:
        each = [(problem.price, problem.noise.correlation) for problem in problems()]
        prices = np.hstack(each)
        # A curve too short to show its noise would pay nothing for df, and so outvote the rest.
        voters = prices[0] > 0 if prices[0].any() else voters

    def own(problem: Problem, amounts: Floats) -> Floats:
        if given is None:
            return amounts
        return problem.values_for(problem.within_reach(amounts) if has_own_rows else amounts)

    def mean_score(amounts: Floats) -> Scores:
        each = [problem.score(own(problem, amounts)) for problem in problems()]
        parts = (np.hstack(part)[:, voters] for part in zip(*each, strict=True))
        return Scores(*(part.mean(1, keepdims=True) for part in parts))

    def widest_swing(amount: Floats, df: Floats, _: Ints) -> Floats:
        def widest(problem: Problem) -> float:
            m, value = problem.rows.n_curves, own(problem, amount[None])[0]
            return swings(problem, np.resize(value, m), df.repeat(m), np.arange(m)).max()

        return np.array([max(map(widest, problems())) for _ in amount])

    if given is None:
        scans = [own[~np.isnan(own)] for problem in problems() for own in problem.scan().T]
        ends = min(map(np.min, scans)), max(map(np.max, scans))
        scan = np.union1d(max(scans, key=len), ends)[:, None]
        path = minimize(mean_score, scan, kept[0].batch, kept[0].tolerance)
    else:
        path = Path.of(mean_score, given)
    if kept[0].rule.is_automatic:
        price, correlation = prices[:, voters].mean(axis=1, keepdims=True)
        path = without_swings(path, price, correlation, widest_swing)
    return Choice.best_on(path)
