"""The model of the noise. See docs/methods/automatic.md, which also trusts how it was tuned.

The mean of a level with weight W has a variance of τ² + σ²/W: its rows may share some noise, as
copies of one row do. Along the levels, the noise is AR(1) plus white.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import wrap
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out, Out2, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.options import one_of, real_number
from fastsmooth._select.correlation import FEWEST_LEVELS, fit_correlation, long_run_gain
from fastsmooth._select.levels import ROWS_MEASURED, Designs
from fastsmooth._select.profile import compiled_third_difference, profile
from fastsmooth._select.steps import discount_steps

_NOISELESS = 50
"""From one scale to the next, a smooth curve's variance grows 128-fold, and noise's at most 4."""
_WORTH_ITS_DF = 3
"""Times the noise's variance, at some scale. A df costs 2, and chance adds the rest."""
_SHORT_PERIOD = 64
_FEWEST_FOR_SHARING = 16
_MOST_FOR_SIGNS = 64
_MOST_DIFFERENCES = 2048
_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.999])
"""The shares of τ² that are tried, in the variance of a level of the mean weight."""


class Noise(NamedTuple):
    """Each field has an entry for each curve.

    `variance` is the long-run variance, on `freedom` degrees of freedom: what a degree of freedom
    of a wide smoother takes off the weighted sum of squares by fitting noise. Levels k apart have a
    correlation of ``correlation * decay ** (k - 1)``. `shared` says that tied rows share noise.
    `sparse_excess`, 1 or more, is how much noisier the rows are where x is sparse.
    `finest_detail` is the fewest rows whose means show detail that is worth its df, or ``inf``.
    `unevenness` is the finest variance over that in the quiet places. `most_df` is the number of
    levels, if rows tie or nearly tie and all of them were seen, or else ``inf``.
    """

    variance: Floats
    freedom: Floats
    correlation: Floats
    decay: Floats
    shared: Any
    sparse_excess: Floats
    finest_detail: Floats
    unevenness: Floats
    most_df: Floats

    def take(self, columns: Ints) -> "Noise":
        """The noise of some of the curves."""
        return Noise(*(field[columns] for field in self))


def read_correlation(correlation: Any) -> float | None:
    """Check the `correlation` option. None stands for "auto"."""
    if isinstance(correlation, str):
        one_of(correlation, "correlation, if not a number,", ("auto",))
        return None
    value = real_number(correlation, "correlation", low=-1, high=1)
    if abs(value) == 1:
        raise ValueError(f"correlation must lie strictly between -1 and 1; got {correlation}")
    return value


def measure_noise(
    rows: Source | Ragged, correlation: float | None, period: float = 0.0, most: int = ROWS_MEASURED
) -> Noise:
    """The noise of some curves, given its lag-one correlation or None to estimate that.

    It is measured in at `most` so many rows. A `period` of only a few rows would pass for noise, so
    neighbours are then those in phase.
    """
    if period and not isinstance(rows, Ragged):
        low, high = rows.bounds
        if rows.n_rows * period < _SHORT_PERIOD * (high - low):
            rows = rows.changed(partial(wrap, low, period))
    designs = Designs.of(rows, most)
    levels, m, ends = designs.levels, designs.n_curves, designs.starts[designs.firsts]
    counts = ends[1:] - ends[:-1]
    spare_rows = np.add.reduceat(levels.rows, ends[:-1]) - counts
    shares, within, variances = np.zeros(m), np.zeros(m), levels.rows[:, None]
    if np.count_nonzero(spare_rows) or np.count_nonzero(levels.w != 1):
        within = (np.add.reduceat(levels.scatter, ends[:-1]).T / np.maximum(spare_rows, 1)).ravel()
        variances = np.empty(levels.y.shape)
        _level_variances(levels.x, levels.w, levels.y, ends, spare_rows, within, shares, variances)
    found = profile(designs, variances)

    most_df = np.full(m, np.inf)
    if np.count_nonzero(spare_rows):
        all_seen = counts + spare_rows == rows.n_rows
        most_df[:] = np.where((spare_rows > 0) & all_seen, counts, np.inf)

    noise = np.empty((6, m))
    noise[0] = found.variance[:, 0] * long_run_gain(correlation or 0.0)
    noise[1:3] = correlation or 0.0
    if correlation is None:
        fit_correlation(found, counts, noise)
        discount_steps(designs, variances, found.variance[:, 0].copy(), noise)
    evidence = found.scales, found.freedom, found.variance, found.by_spacing
    _settle(counts, spare_rows, within, *evidence, shares, noise)
    if counts.min() <= _MOST_FOR_SIGNS:
        _find_noiseless(levels.x, levels.y, ends, within, noise[0])
    unevenness = found.variance[:, 0] / found.quiet[:, min(2, found.quiet.shape[1] - 1), 2]
    return Noise(
        variance=noise[0],
        freedom=noise[3],
        correlation=noise[1],
        decay=noise[2],
        shared=shares > 0,
        sparse_excess=noise[4],
        finest_detail=noise[5],
        unevenness=unevenness,
        most_df=most_df,
    )


@loop
def _settle(
    levels: IntsIn,
    spare_rows: In,
    within: In,
    scales: IntsIn,
    freedoms: In2,
    variances: In2,
    by_spacing: In,
    shared: Out,
    noise: Out2,
) -> None:
    """Weigh what the profile trusts against the scatter within levels.

    The rows of `noise` are the variance, the correlation, the decay, and to be written, the
    freedom, the sparse excess and the finest detail. `shared` comes as the share of τ², and is left
    positive or 0.
    """
    keep_small()
    for curve in range(within.size):
        design = curve // (within.size // levels.size)
        spare, finest, lag_one = spare_rows[design], variances[curve, 0], noise[1, curve]
        few = levels[design] < FEWEST_LEVELS and spare > levels[design]
        noise[5, curve] = np.inf
        for scale in range(scales[design] - 1, 0, -1):
            if variances[curve, scale] > _WORTH_ITS_DF * noise[0, curve]:
                noise[5, curve] = (1 + spare / levels[design]) * (1 << scale)
        # Copies of a row show none of its noise.
        if not scales[design] or (few and within[curve] > 0 and lag_one == 0):
            noise[0, curve], noise[3, curve] = within[curve], max(spare, 1.0)
            noise[4, curve], shared[curve] = 1.0, 0.0
            if scales[design] > 1 and levels[design] >= _FEWEST_FOR_SHARING:
                # What the levels' means show beyond that is shared noise, as far as it does not
                # rise with the scale and is less than one row's scatter.
                flat = finest * np.square(min(finest / variances[curve, 1], 1.0))
                flat = min(flat, within[curve] * (2 + spare / levels[design]))
                if flat > 2 * within[curve]:
                    noise[0, curve], noise[3, curve], shared[curve] = flat, freedoms[curve, 0], 1.0
            continue
        if scales[design] > 1 and variances[curve, 1] > _NOISELESS * finest:
            noise[0, curve] = 0.0
        noise[3, curve], noise[4, curve] = freedoms[curve, 0], max(by_spacing[curve] / finest, 1.0)
        shared[curve] = (shared[curve] > 0 or lag_one != 0) and spare > 0


@loop
def _find_noiseless(x: In, y: In2, ends: IntsIn, within: In, variance: Out) -> None:
    """Set the variance to 0 where a few levels' third differences keep their sign.

    Those of noise alternate. So few levels have too few scales to show the same by their profile.
    """
    keep_small()
    for curve in range(variance.size):
        design, j = divmod(curve, y.shape[1])
        first, stop = ends[design], ends[design + 1]
        if not 6 <= stop - first <= _MOST_FOR_SIGNS or within[curve] > 0:
            continue
        last = agreeing = total = 0.0
        for i in range(first, stop - 3):
            c0, c1, c2, c3 = compiled_third_difference(x[i], x[i + 1], x[i + 2], x[i + 3])
            third = c1 * (y[i + 1, j] - y[i, j]) + c2 * (y[i + 2, j] - y[i, j])
            third = (third + c3 * (y[i + 3, j] - y[i, j])) / (abs(c0) + abs(c3) + 1e-290)
            agreeing, total, last = agreeing + third * last, total + abs(third * last), third
        if agreeing > 0.7 * total:
            variance[curve] = 0.0


@loop
def _level_variances(
    x: In, w: In, y: In2, ends: IntsIn, spare_rows: In, within: In, shares: Out, variances: Out2
) -> None:
    """Each curve's likeliest share of τ², and its levels' variances over the long-run variance.

    The evidence is the finest differences, and the variance within levels. Weights that are not
    true precisions show as τ² too. Each is taken as normal and independent, with the size of the
    noise profiled out, so the deviance is the log of the mean misfit plus the mean log variance.
    """
    keep_small()
    columns = y.shape[1]
    # For each share: the mean logarithm of what it expects, then each curve's mean misfit.
    sums = np.empty((_SHARES.size, 1 + columns))
    for design in range(spare_rows.size):
        first, stop = ends[design], ends[design + 1]
        n, spare, mean_w, mean_square = stop - first - 3, spare_rows[design], 0.0, 0.0
        for i in range(first, stop):
            mean_w += w[i] / (stop - first)
        for i in range(first, stop):
            mean_square += w[i] / mean_w * (w[i] / mean_w) / (stop - first)
        matters = n > 0 and (50 * spare >= n or mean_square - 1 >= 0.2**2)
        step = n // _MOST_DIFFERENCES + 1 if matters else 1
        count = (n + step - 1) // step
        sums.fill(0.0)
        for i in range(first, first + n * matters, step):
            c0, c1, c2, c3 = compiled_third_difference(x[i], x[i + 1], x[i + 2], x[i + 3])
            if_equal = c0 * c0 + c1 * c1 + c2 * c2 + c3 * c3
            if_precise = c0 * c0 / w[i] + c1 * c1 / w[i + 1] + c2 * c2 / w[i + 2]
            if_precise = mean_w * (if_precise + c3 * c3 / w[i + 3])
            for k in range(_SHARES.size):
                expected = _SHARES[k] * if_equal + (1 - _SHARES[k]) * if_precise + 1e-290
                sums[k, 0] += math.log(expected) / count
                precision = 1 / (expected * count)
                for j in range(columns):
                    third = c1 * (y[i + 1, j] - y[i, j]) + c2 * (y[i + 2, j] - y[i, j])
                    third += c3 * (y[i + 3, j] - y[i, j])
                    sums[k, 1 + j] += third * third * precision
        # The rows count for no more than the levels, whose noise is what matters.
        trust = min(spare / (n / 2), 1.0)
        for j in range(columns):
            curve, lowest, share = design * columns + j, np.inf, 0.0
            for k in range(_SHARES.size * matters):
                scale = sums[k, 1 + j] + trust * within[curve] / mean_w / (1 - _SHARES[k])
                deviance = (1 + trust) * math.log(scale + 1e-290) + trust * math.log(1 - _SHARES[k])
                deviance += sums[k, 0] + (k > 0) * 4 / count  # the last is Akaike's charge for τ²
                if deviance < lowest:
                    lowest, share = deviance, _SHARES[k]
            # Leverage goes with weight, so a smoother meets the heavy levels' noise most.
            shares[curve], long_run = share, share * mean_square + 1 - share
            for i in range(first, stop):
                variances[i, j] = (share / mean_w + (1 - share) / w[i]) / long_run
