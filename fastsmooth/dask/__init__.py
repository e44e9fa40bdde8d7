"""The same fits on Dask arrays and Dask DataFrame columns. See docs/dask.md."""

# ruff: noqa: E402
from fastsmooth._runtime.options import require

require("dask.array", "dask")
require("threadpoolctl", "dask")

from fastsmooth.dask._fit import DaskFit
from fastsmooth.dask._gam import DaskGAMFit, gam
from fastsmooth.dask._groups import DaskGroupedFit
from fastsmooth.dask._local import local_polynomial
from fastsmooth.dask._mars import DaskMARSFit, mars
from fastsmooth.dask._pca import DaskPCA, pca
from fastsmooth.dask._smoothing import smoothing_spline
from fastsmooth.dask._splines import penalized_spline, regression_spline

__all__ = [
    "DaskFit",
    "DaskGAMFit",
    "DaskGroupedFit",
    "DaskMARSFit",
    "DaskPCA",
    "gam",
    "local_polynomial",
    "mars",
    "pca",
    "penalized_spline",
    "regression_spline",
    "smoothing_spline",
]
