"""What the fits of both splines gain, and lose, under another loss."""

from typing import Any, cast

from fastsmooth._losses.deviance import Deviance
from fastsmooth._results.fit import Fit
from fastsmooth._results.model import SourceModel
from fastsmooth._reweighted.model import ReweightedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.noise import Noise


class ReweightedFit(Fit):
    """A robust, quantile, expectile or family fit."""

    @cached_property
    def robustness_weights(self) -> Floats:
        """Each row's weight in the last fit of `robust_iters`, from 0 for an outlier to 1.

        It multiplies the row's own weight. A row that was left out has 0, or NaN without an x.
        """
        if self._parts and self._parts[0].settings["about"] is None:
            raise AttributeError("only a fit with robust_iters has robustness_weights")
        return self._weight_of_rows("robustness_weights")

    @cached_property
    def family_parameters(self) -> dict[str, Any]:
        """What was estimated along with the mean: "theta", "scale" or "power"; or nothing."""

        def of(model: Any) -> dict[str, float]:
            loss = model.found.loss
            return loss.estimates if isinstance(loss, Deviance) else {}

        names = of(self._first_model())
        return {name: self._per_curve(lambda m, name=name: of(m)[name]) for name in names}  # type: ignore[misc]

    def _noise(self, model: SourceModel) -> Noise:
        return cast(ReweightedModel, model).found.memory.added_to(super()._noise(model))

    def to_scipy(self) -> Any:
        """As for the least-squares spline, but not with a family or several quantiles."""
        model = cast(ReweightedModel, self._first_model())
        if model.link or model.place:
            raise ValueError(
                "with a family the curve is a spline only on the scale of its link, and several "
                "quantiles are sorted at each x, so no SciPy spline is the same; evaluate the fit"
            )
        return super().to_scipy()  # type: ignore[misc]
