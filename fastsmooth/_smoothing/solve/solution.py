"""What both solvers return."""

from typing import NamedTuple

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.criteria import Sums
from fastsmooth._smoothing.reduce.knots import Knots, Panel

SMALLEST_LAM = 1e-100
"""In the solvers' units. It interpolates to rounding, and its square does not underflow."""

FIELDS = ("value", "slope", "curvature", "variance")
"""f, f′, f″ and the leverage per unit weight: what a solver can give at each knot."""


class Totals(NamedTuple):
    """Sums over the rows, in the solvers' units: of squared errors, and of leverages."""

    loo: Floats
    rss: Floats
    df: Floats
    residual_df: Floats

    def means(self, n: int | Ints) -> Sums:
        """As the criteria take them, for n rows, whose weights have a mean of 1 here."""
        return Sums(self.df, self.residual_df, self.rss / n, self.loo / n)

    def with_ties(self, knots: Knots, panel: Panel) -> "Totals":
        """Add what the rows within ties give to sums over the knots."""
        if not knots.starts.size:
            return self
        spare_rows = knots.sample.x.size - knots.x.size
        rss = self.rss + knots.scatter(panel)
        return self._replace(rss=rss, residual_df=self.residual_df + spare_rows)
