"""The model of the noise. See docs/methods/automatic.md, which also says how it was tuned.

The mean of a level with weight W has a variance of τ² + σ²/W: its rows may share some noise, as
copies of one row do. Along the levels, the noise is AR(1) plus white.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.sample import wrap
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import one_of, real_number
from fastsmooth._select.correlation import fit_correlation, long_run_gain
from fastsmooth._select.levels import Levels, stretches
from fastsmooth._select.profile import profile, third_difference

_FEWEST_LEVELS = 30
"""With fewer, what neighbouring levels have in common cannot be told from the curve."""
_NOISELESS = 50
"""From one scale to the next, a smooth curve's variance grows 128-fold, and noise's at most 4."""
_MOST_DIFFERENCES = 2048
_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.999])
"""The shares of τ² that are tried, in the variance of a level of the mean weight."""


class Noise(NamedTuple):
    """Each field has an entry for each curve.

    `variance` is the long-run variance, on `freedom` degrees of freedom: what a degree of freedom
    of a wide smoother takes off the weighted sum of squares by fitting noise. Levels k apart have a
    correlation of ``correlation * decay ** (k - 1)``. `shared` says that tied rows share noise.
    `sparse_excess`, 1 or more, is how much noisier the rows are where x is sparse.
    """

    variance: Floats
    freedom: Floats
    correlation: Floats
    decay: Floats
    shared: Any
    sparse_excess: Floats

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


def measure_noise(rows: Source, correlation: float | None, period: float = 0.0) -> Noise:
    """The noise of some curves, given its lag-one correlation or None to estimate that.

    With a `period`, neighbours are those in phase, since those are what a smoother averages.
    """
    if period:
        rows = rows.changed(partial(wrap, rows.bounds[0], period))
    found = stretches(rows)
    levels, m = Levels.joined(found), rows.n_curves
    spare_rows = levels.rows.sum() - levels.x.size
    within = levels.scatter.sum(axis=0) / spare_rows if spare_rows else np.zeros(m)
    lag_one = np.full(m, correlation or 0.0)
    if max(stretch.x.size for stretch in found) < 4:
        freedom = np.full(m, max(spare_rows, 1))
        return Noise(within, freedom, lag_one, lag_one, np.zeros(m, bool), np.ones(m))

    shares, variances = _level_variances(levels, within, spare_rows)
    each = np.split(variances, np.cumsum([stretch.x.size for stretch in found[:-1]], dtype=int))
    scales = profile([(s.x, s.y, own) for s, own in zip(found, each, strict=True)])
    few = levels.x.size < _FEWEST_LEVELS
    if correlation is None and not few:
        variance, lag_one, decay = fit_correlation(scales)
    else:
        variance, decay = scales.variance[:, 0] * long_run_gain(correlation or 0.0), lag_one
    if scales.variance.shape[1] > 1:
        variance[scales.variance[:, 1] > _NOISELESS * scales.variance[:, 0]] = 0
    freedom = np.full(m, scales.freedom[0])
    shared = ((shares > 0) | (lag_one != 0)) & (spare_rows > 0)
    excess = np.maximum(scales.by_spacing / scales.variance[:, 0], 1)
    if few and spare_rows > levels.x.size:
        by_rows = (within > 0) & (lag_one == 0)  # copies of a row show none of its noise
        variance[by_rows], freedom[by_rows] = within[by_rows], spare_rows
        shared[by_rows], excess[by_rows] = False, 1
    return Noise(variance, freedom, lag_one, decay, shared, excess)


def _level_variances(levels: Levels, within: Floats, spare_rows: float) -> tuple[Floats, Floats]:
    """Each curve's likeliest share of τ², and its levels' variances over the long-run variance.

    The evidence is the finest differences, and the variance within levels. Weights that are not
    true precisions show as τ² too.
    """
    mean_weight = levels.w.mean()
    w, n = levels.w / mean_weight, levels.x.size - 3
    if 50 * spare_rows < n and w.std() < 0.2:  # then the share makes no difference
        return np.zeros(within.size), 1 / levels.w[:, None]
    step, shares = n // _MOST_DIFFERENCES + 1, _SHARES[:, None]
    fours = [slice(k, k + n, step) for k in range(4)]
    terms = list(zip(third_difference(*(levels.x[at] for at in fours)), fours, strict=True))
    squares = sum(c[:, None] * (levels.y[at] - levels.y[fours[0]]) for c, at in terms) ** 2
    if_equal, if_precise = sum(c * c for c, _ in terms), sum(c * c / w[at] for c, at in terms)
    expected = shares * if_equal + (1 - shares) * if_precise + 1e-290
    # The rows count for no more than the levels, whose noise is what matters.
    say = min(spare_rows / (n / 2), 1)
    scale = (1 / expected) @ squares / expected.shape[1] + say * within / mean_weight / (1 - shares)
    deviance = (1 + say) * np.log(scale + 1e-290) + say * np.log(1 - shares)
    deviance += np.log(expected).mean(axis=1, keepdims=True)
    deviance[1:] += 2 / (expected.shape[1] / 2)  # Akaike's charge for τ²
    share = _SHARES[deviance.argmin(axis=0)]
    # A level's leverage goes with its weight, so a smoother meets the heavy levels' noise most.
    long_run = mean_weight * (share * np.mean(w * w) + 1 - share)
    return share, (share + (1 - share) / w[:, None]) / long_run
