"""What both solvers return, and the scores that follow from it."""

from typing import NamedTuple

import numpy as np

from fastsmooth._results.model import ratio
from fastsmooth._runtime.compile import Floats
from fastsmooth._smoothing.reduce.knots import Knots, Panel

SMALLEST_LAM = 1e-100
"""In the solvers' units. It interpolates to rounding, and its square does not underflow."""

FIELDS = ("value", "slope", "curvature", "variance")
"""f, f′, f″ and the leverage per unit weight: what a solver can give at each knot."""


class Sums(NamedTuple):
    """Sums over the rows, in the solvers' units: of squared errors, and of leverages."""

    loo: Floats
    rss: Floats
    df: Floats
    residual_df: Floats

    def loocv(self, n: int) -> Floats:
        """The leave-one-out score of n rows. A leverage of 1 leaves 0/0 in the sum."""
        return np.fmin(self.loo / n, np.inf)

    def gcv(self, n: int) -> Floats:
        """The generalised cross-validation score of n rows."""
        return ratio(self.rss * n, self.residual_df**2)

    def with_ties(self, knots: Knots, panel: Panel) -> "Sums":
        """Add what the rows within ties give to sums over the knots."""
        if not knots.starts.size:
            return self
        spare_rows = knots.sample.x.size - knots.x.size
        rss = self.rss + knots.scatter(panel)
        return self._replace(rss=rss, residual_df=self.residual_df + spare_rows)
