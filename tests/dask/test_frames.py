"""Results that users put back into their frames, whose rows may come in any order."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd

METHODS = {
    "penalized_spline": {"lam": 1e-3},
    "smoothing_spline": {"lam": 1e-3},
    "local_polynomial": {"bandwidth": 0.2},
}


def table(n=200):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    return pd.DataFrame({"key": range(n), "x": x, "y": np.sin(6 * x) + rng.normal(0, 0.1, n)})


def merged(rows):
    left = dd.from_pandas(rows[["key", "x"]], npartitions=4)
    return left.merge(dd.from_pandas(rows[["key", "y"]], npartitions=3), on="key")


@pytest.fixture(params=["here", "on the cluster"])
def _anywhere(request):
    """Dask shuffles on disk here, and between the workers of a cluster."""
    if request.param == "here":
        yield
        return
    request.getfixturevalue("cluster")
    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        yield


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("method", METHODS)
def test_a_column_of_points_lines_up_after_a_merge(method):
    rows = table()
    ordered, frame = dd.from_pandas(rows, npartitions=3), merged(rows)
    fit = getattr(fsd, method)(ordered.x, ordered.y, **METHODS[method])
    expected = getattr(fs, method)(rows.x, rows.y, **METHODS[method])
    result = frame.assign(smooth=fit(frame.x)).compute()
    assert sorted(result.key) == list(rows.key)
    assert_allclose(result.smooth, expected(result.x), atol=1e-9)


@pytest.mark.usefixtures("_anywhere")
def test_results_by_row_need_rows_in_a_lasting_order():
    frame = merged(table())
    fit = fsd.penalized_spline(frame.x, frame.y, lam=1e-3)
    for name in "fitted", "residuals", "leverage":
        with pytest.raises(ValueError, match=f"{name} would not line up.*persist"):
            getattr(fit, name)
    result = frame.assign(residual=frame.y - fit(frame.x)).compute()
    assert_allclose(result.residual, result.y - fit(result.x), atol=1e-12)
    x, residuals = fit.plot_residuals().collections[0].get_offsets().T
    assert_allclose(residuals[x.argsort()], result.sort_values("x").residual, atol=1e-12)

    kept = frame.persist()
    fit = fsd.penalized_spline(kept.x, kept.y, lam=1e-3)
    result = kept.assign(smooth=fit.fitted).compute()
    assert_allclose(result.smooth, fit(result.x), atol=1e-12)


def test_an_additive_model_lines_up_with_a_merged_frame_or_says_that_it_cannot():
    frame = merged(table())
    fit = fsd.gam(frame, "y", terms="s(x)")
    with pytest.raises(ValueError, match=r"residuals would not line up.*fit\(frame\)"):
        _ = fit.residuals
    result = frame.assign(smooth=fit(frame)).compute()
    assert_allclose(result.smooth, fit(result), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_many_curves_at_an_index_or_at_missing_points(method):
    rows = table().assign(z=lambda rows: rows.y.where(rows.key != 5) ** 2)
    frame, options = dd.from_pandas(rows, npartitions=3), {"nan_policy": "omit", **METHODS[method]}
    fit = getattr(fsd, method)(frame.x, frame[["z", "y"]], **options)
    expected = getattr(fs, method)(rows.x, rows[["z", "y"]], **options)
    points = pd.Series([0.5, np.nan, 0.1, 0.5, np.nan], index=np.linspace(0, 1, 5))
    lazy = dd.from_pandas(points, npartitions=2)
    for given, x in (lazy, points), (lazy.index, points.index):
        frame = pd.DataFrame(expected(x), index=points.index, columns=["z", "y"])
        pd.testing.assert_frame_equal(
            fit(given).compute(), frame, atol=1e-9, check_column_type=False
        )
    assert fit(lazy[lazy > 9]).compute().shape == (0, 2)


def test_points_that_change_between_passes_are_refused():
    frame = dd.from_pandas(table(), npartitions=2)
    fit = fsd.smoothing_spline(frame.x, frame.y, lam=1)
    points = merged(table()).x.map_partitions(lambda x: x + np.random.default_rng().random())
    with pytest.raises(ValueError, match="persist"):
        fit(points).compute()
