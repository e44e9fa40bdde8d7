import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._smoothing.solve.chunks import Joined
from tests import fuzz
from tests.dask.chunkings import cut, empty_and_one_row, every_chunking, uneven

POINTS = np.random.default_rng(1).uniform(-0.2, 1.2, 50)


def make(n=300, tied=False):
    rng = np.random.default_rng(0)
    x = np.sort(rng.integers(0, 12, n) / 11 if tied else rng.random(n))
    return x, 100 + np.sin(8 * x) + rng.normal(0, 0.3, n), 10 ** rng.uniform(-2, 2, n)


def assert_same(lazy, plain, x):
    assert_allclose(lazy.fitted.compute(), plain.fitted, rtol=0, atol=1e-9)
    assert_allclose(lazy.leverage.compute(), plain.leverage, rtol=0, atol=1e-9)
    for name in "df", "sigma", "loocv", "gcv":
        assert_allclose(getattr(lazy, name), getattr(plain, name), rtol=1e-9, atol=1e-30)
    points = np.r_[POINTS, x[::7], x[-1]]
    for deriv in 0, 2:
        expected = plain(points, deriv)
        assert_allclose(
            lazy(points, deriv), expected, rtol=1e-8, atol=1e-8 * np.ptp(expected) + 1e-9
        )


@every_chunking
@pytest.mark.parametrize(("tied", "criterion"), [(False, "loocv"), (True, "reml")])
def test_equals_the_fit_in_memory(chunking, tied, criterion):
    x, y, w = make(tied=tied)
    lazy_x, lazy_y, lazy_w = chunking(x, y, w)
    options = {"lam": [1e-3, 1], "criterion": criterion}
    lazy = fsd.smoothing_spline(lazy_x, lazy_y, weights=lazy_w, **options)
    plain = fs.smoothing_spline(x, y, weights=w, **options)
    assert_allclose(lazy.path["score"], plain.path["score"], rtol=1e-9)
    assert_same(lazy, plain, x)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("options", [{"lam": 0}, {"lam": 1e-12}, {"lam": np.inf}, {"df": 7}])
def test_from_interpolation_to_the_line(options, tied):
    x, y, _ = make(tied=tied)
    lazy = fsd.smoothing_spline(*empty_and_one_row(x, y), **options)
    assert_same(lazy, fs.smoothing_spline(x, y, solver="two-filter", **options), x)


@pytest.mark.parametrize("criterion", ["loocv", "gcv", "reml"])
def test_automatic_choice_for_curves_with_gaps(criterion):
    x, y, _ = make()
    y = np.column_stack([y, y * x, y[::-1]])
    y[40:60, 1] = np.nan
    options = {"criterion": criterion, "nan_policy": "omit"}
    lazy, plain = (
        fsd.smoothing_spline(*uneven(x, y), **options),
        fs.smoothing_spline(x, y, **options),
    )
    assert_allclose(lazy.df, plain.df, rtol=2e-3)
    assert_allclose(np.nanmin(lazy.path["score"], 0), np.nanmin(plain.path["score"], 0), rtol=1e-6)
    assert_allclose(
        lazy.fitted.compute(), fs.smoothing_spline(x, y, lam=[lazy.lam], **options).fitted
    )


def test_one_distinct_x():
    fit = fsd.smoothing_spline(*uneven(np.ones(30), np.arange(30.0)))
    assert_allclose([*fit([0, 1, 2]), fit.df], [14.5, 14.5, 14.5, 1])


def test_on_a_cluster(cluster):
    x, y, _ = make(100_000)
    lazy = fsd.smoothing_spline(cut(x, 10, 40_000), cut(y, 10, 40_000))
    plain = fs.smoothing_spline(x, y)
    assert lazy.df == pytest.approx(plain.df, rel=0.01)
    points = np.r_[POINTS, np.nan]
    values = lazy(cut(points, 0, 20), deriv=1)
    assert isinstance(values, da.Array)
    assert_allclose(values.compute(), fs.smoothing_spline(x, y, lam=lazy.lam)(points, 1), atol=1e-8)


def test_says_how_to_sort():
    x, y, _ = make()
    with pytest.raises(ValueError, match="sort_values"):
        fsd.smoothing_spline(*uneven(x[::-1], y))


def nasty_case(seed):
    """Rows, options, and where to cut: anywhere, so through ties and at the ends too."""
    rng = np.random.default_rng(seed)
    n, m = rng.choice([1, 2, 3, 5, 12, 40, 150]), rng.choice([1, 1, 1, 2, 9])
    x = [
        rng.random(n),
        rng.integers(0, rng.choice([1, 2, 3, 8]), n) * 1.0,
        rng.standard_cauchy(n),
        rng.integers(0, 4, n) + 1e-7 * rng.integers(0, 3, n),
    ][rng.integers(4)]
    x = np.sort(x)
    y = np.sin(3 * x)[:, None] + rng.normal(0, rng.choice([0.01, 1]), (n, m))
    y[rng.random(y.shape) < rng.choice([0, 0, 0.1])] = np.nan
    w = 10 ** rng.uniform(-3, 3, n) * (rng.random(n) < 0.9) if rng.random() < 0.5 else None
    unit = 10.0 ** rng.choice([0, 0, -9, 9])
    lams = 10.0 ** rng.uniform(-8, 4, 3) * unit**3
    lam = [0, np.inf, lams[0], lams[0], lams][rng.integers(5)]
    options = {"lam": lam, "criterion": str(rng.choice(["loocv", "gcv", "reml"]))}
    edges = np.sort(rng.integers(0, n + 1, rng.integers(1, 7)))
    y += rng.choice([0, 1e4])
    if rng.random() < 0.3:  # within a chunk, any order will do
        x = np.concatenate([rng.permutation(part) for part in np.split(x, edges)])
    return (x * unit, y, w), options | {"nan_policy": "omit"}, edges


@pytest.mark.parametrize("seed", fuzz.cases(25))
def test_generated_cases_equal_the_fit_in_memory(seed):
    (x, y, w), options, edges = nasty_case(seed)
    lazy_x, lazy_y, lazy_w = (cut(a, *edges) for a in (x, y, w))
    try:
        plain = fs.smoothing_spline(x, y, weights=w, solver="two-filter", **options)
    except ValueError as error:
        with pytest.raises(ValueError, match=str(error)[:12]):
            fsd.smoothing_spline(lazy_x, lazy_y, weights=lazy_w, **options)
        return
    lazy = fsd.smoothing_spline(lazy_x, lazy_y, weights=lazy_w, **options)
    assert_allclose(lazy.path["score"], plain.path["score"], rtol=1e-6, atol=1e-18)
    options["lam"] = [lazy.lam]  # where scores tie, rounding chooses
    plain = fs.smoothing_spline(x, y, weights=w, solver="two-filter", **options)
    points = x.min() + np.ptp(x) * np.linspace(-0.1, 1.1, 15)
    spread = 1 + np.ptp(plain(points))  # an interpolant of close x swings far beyond y
    assert_allclose(lazy.fitted, plain.fitted, rtol=1e-14, atol=1e-9 * spread)
    assert_allclose(lazy(points), plain(points), rtol=1e-14, atol=1e-9 * spread)
    assert_allclose(lazy.leverage, plain.leverage, atol=1e-9)
    for name in "df", "sigma", "loocv", "gcv":
        assert_allclose(getattr(lazy, name), getattr(plain, name), rtol=1e-6, atol=1e-9)


def test_partitions_of_different_dtypes_are_cut_again_without_loss():
    x, y, _ = make(30)
    y[:10], y[15] = y[:10].round(), np.nan
    parts = [pd.Series(y[:10]).astype(int), pd.Series(y[10:20]), pd.Series(y[20:])]
    lazy_y = dd.from_map(lambda k: parts[k], range(3), meta=parts[0], enforce_metadata=False)
    lazy = fsd.smoothing_spline(cut(x, 0, 5, 18, 30), lazy_y, lam=1, nan_policy="omit")
    assert_same(lazy, fs.smoothing_spline(x, y, lam=1, nan_policy="omit"), x)


def test_a_frame_beside_its_own_column_or_index():
    x, y, _ = make(30)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": y}, x), npartitions=3)
    expected = fs.smoothing_spline(x, np.c_[x, y], lam=1).fitted
    for lazy_x in frame.x, frame.index:
        assert_allclose(fsd.smoothing_spline(lazy_x, frame, lam=1).fitted, expected)


def test_points_of_the_wrong_kind_are_refused_at_once():
    times = dd.from_pandas(pd.Series(pd.date_range("2024", periods=9, tz="UTC")), npartitions=2)
    with pytest.raises(TypeError, match="numbers but x held time-zone-aware"):
        fsd.smoothing_spline(times, np.arange(9), lam=1)(da.ones(3))


def test_parquet_columns_keep_their_partitions(tmp_path):
    x, y, w = make(40)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": y, "w": w}), npartitions=4)
    frame.to_parquet(tmp_path / "wide")
    frame[["y"]].to_parquet(tmp_path / "narrow")
    wide, narrow = (dd.read_parquet(tmp_path / name) for name in ("wide", "narrow"))
    fit = fsd.smoothing_spline(wide["x"], narrow["y"], lam=1)
    smoothed = wide.assign(trend=fit.fitted).compute()
    assert_allclose(smoothed["trend"], fs.smoothing_spline(x, y, lam=1).fitted)


@pytest.mark.parametrize(("chunks", "joins"), [(3, range(1, 2)), (60, range(2, 20))])
def test_a_very_rough_fit_is_scored_on_few_chunks_without_joining_them(monkeypatch, chunks, joins):
    rng, n, joined = np.random.default_rng(0), 300_000, []
    x = np.arange(n)
    y = np.sin(x / 15) + rng.normal(0, 0.3, n)
    join = Joined.__init__
    monkeypatch.setattr(Joined, "__init__", lambda *args: joined.append(join(*args)))
    monkeypatch.setattr("fastsmooth._smoothing.choose.problem._DF_A_CHUNK", 2000)
    fit = fsd.smoothing_spline(*(da.from_array(a, n // chunks) for a in (x, y)))
    assert len(joined) in joins
    assert_allclose(fit.df, fs.smoothing_spline(x, y).df, rtol=0.01)
