"""From the keywords of the two fitting functions to their fitted pieces, wherever the rows are."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.ragged import LONGEST, Ragged
from fastsmooth._data.source import Source
from fastsmooth._losses.options import Losses
from fastsmooth._reweighted.curves import fit_reweighted
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag, whole_number
from fastsmooth._select.amounts import read_lam_or_df
from fastsmooth._select.choice import Piece, choose, fit_curves
from fastsmooth._select.criteria import Rule
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problems
from fastsmooth._splines.choose.growth import CandidateKnots, GrowingKnots
from fastsmooth._splines.choose.knots import read_counts, read_knot_options
from fastsmooth._splines.choose.penalized import PenalizedProblem, PenaltyOptions
from fastsmooth._splines.choose.ragged import RaggedGrowth, RaggedRegressions, is_default
from fastsmooth._splines.choose.regression import RegressionProblem
from fastsmooth._splines.reweighted import Penalized, ReweightedKnotModel, on_the_link
from fastsmooth._splines.solve.model import KnotModel
from fastsmooth._splines.solve.shapes import read_constraints


def _pieces(
    data: SourceData[Source],
    prepare: Callable[[Source], Problems],
    given: Floats | None,
    shared: bool,
    prepare_ragged: Callable[[Ragged], Problems] | None,
) -> Iterator[Piece]:
    """As `fit_curves`; but a short curve alone is chosen as it would be among many, for speed."""
    shared = flag(shared, "shared")
    if prepare_ragged and isinstance(data, Data) and not data.many and data.x.size <= LONGEST:
        sample = data.sample(np.zeros(1, np.int64))
        for column, problem in prepare_ragged(Ragged.of(sample)).split(None, False):
            values, path = choose(problem, None)
            ((_, short),) = problem.solve(values, column)
            model = KnotModel.restore(sample, short.settings_of_curve(short.settings(), 0))
            return iter([Piece(column, model, path)])
    return fit_curves(data, prepare, given, shared, prepare_ragged)


def regression_pieces(
    data: SourceData[Source],
    *,
    knots: Any,
    n_knots: Any,
    placement: str,
    bounds: Any,
    degree: int,
    natural: bool,
    period: Any,
    rule: Rule,
    shared: bool,
) -> Iterator[Piece]:
    """The work of `regression_spline`."""
    ends = "natural" if flag(natural, "natural") else "polynomial"
    options = read_knot_options(data.axis, knots, placement, bounds, degree, ends, period)
    data.axis.refuse_mistaken_unit(period, "period", data.smallest_gap)
    given = read_counts(n_knots, options.knots, data.y.shape[0], data.n_curves)
    if options.knots is not None:
        given = np.full((1, 1), float(options.knots.size))
    options = replace(options, bridging=is_default(options, rule) and given is None)

    def prepare(rows: Source) -> Problems:
        return RegressionProblem(rows, options, rule)

    ragged = partial(RaggedRegressions, rule=rule) if options.bridging and not shared else None
    return _pieces(data, prepare, given, shared, ragged)


def penalized_pieces(
    data: SourceData[Source],
    *,
    knots: Any,
    n_knots: Any,
    placement: str,
    bounds: Any,
    degree: int,
    penalty_order: int,
    lam: Any,
    df: Any,
    rule: Rule,
    period: Any,
    shape: Any,
    limits: Any,
    losses: Losses | None,
    shared: bool,
) -> Iterator[Piece]:
    """The work of `penalized_spline`."""
    placing = read_knot_options(data.axis, knots, placement, bounds, degree, "linear", period)
    data.axis.refuse_mistaken_unit(period, "period", data.smallest_gap)
    order = whole_number(penalty_order, "penalty_order")
    if order > placing.degree:
        raise ValueError(
            f"penalty_order must be from 0 to the degree, {degree}; got {order}. "
            f"Pass penalty_order={degree}, or a higher degree"
        )
    constraints = read_constraints(shape, limits, placing.degree, period is not None)
    if losses:
        constraints = on_the_link(constraints, losses.each[0])
    counts = read_counts(n_knots, placing.knots, data.y.shape[0], data.n_curves)
    given = read_lam_or_df(lam, df, data.n_curves)
    if counts is not None and counts.shape[1] > 1:
        raise ValueError(
            f"n_knots must be one number or a sequence of candidates; got shape {counts.shape}. "
            "Leave it out to let each curve have its own"
        )
    is_open = given is None and counts is None and is_default(placing, rule)
    is_plain = order == 2 and shape is None and limits is None and not losses
    placing = replace(placing, order=order, bridging=is_open and is_plain)
    options = PenaltyOptions(placing, order, rule, df is not None, constraints)

    def prepare(
        rows: Source, noise: Noise | None = None, options: PenaltyOptions = options
    ) -> Problems:
        if knots is not None:
            return PenalizedProblem(rows, options.knots.given_space(rows), options, noise)
        if counts is None:
            return GrowingKnots(rows, options, noise)
        spaces = placing.placed_spaces(rows, sorted({int(count) for count in counts[:, 0]}))
        if len(spaces) > 1:
            return CandidateKnots(rows, spaces, options, noise)
        return PenalizedProblem(rows, spaces[0], options, noise)

    if losses:
        smoother = Penalized(options, prepare)
        return fit_reweighted(data, smoother, ReweightedKnotModel, losses, given, shared)
    ragged = partial(RaggedGrowth, rule=rule) if placing.bridging and not shared else None
    return _pieces(data, prepare, given, shared, ragged)
