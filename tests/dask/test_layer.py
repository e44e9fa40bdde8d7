"""The layer that all Dask fits share, through the simplest smoother: a weighted straight line."""

import pickle
import re
import subprocess
import sys
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._data import door as in_memory
from fastsmooth._data.sample import Sample
from fastsmooth._results.model import SourceModel
from fastsmooth._runtime.threads import thread_count
from fastsmooth._select.choice import Piece
from fastsmooth._select.criteria import Rule
from fastsmooth.dask import DaskFit
from fastsmooth.dask._data import read_data
from tests.dask.chunkings import cut, every_chunking, frame_columns, uneven

ALL = np.arange(1)


def design(x):
    return np.column_stack([np.ones(x.size), x])


def weights_of(chunk):
    return chunk.w if chunk.w.size else np.ones(chunk.x.size)


def normal_equations(chunk):
    weighted = design(chunk.x).T * weights_of(chunk)
    return weighted @ design(chunk.x), weighted @ chunk.y


def line(coef, x):
    return design(x) @ coef


def line_leverage(gram, chunk):
    B = design(chunk.x)
    return (weights_of(chunk) * (B @ np.linalg.inv(gram) * B).sum(axis=1))[:, None]


class Line(SourceModel):
    def __init__(self, sample):
        self.sample = sample
        self.gram, moments = sample.reduce(normal_equations)
        self.coef = np.linalg.solve(self.gram, moments)

    def settings(self):
        return {}

    def evaluate(self, x, deriv):
        return line(self.coef, x)

    def evaluator(self, deriv):
        return partial(line, self.coef)

    def leverage(self):
        return self.sample.map(partial(line_leverage, self.gram), width=1)


class LineFit(DaskFit):
    _amount_name = "df"


def fit_line(x, y, weights=None, nan_policy="raise"):
    data = read_data(x, y, weights, nan_policy)
    return LineFit(
        data, [Piece(g, Line(data.sample(g)), None) for g in data.groups()], Rule("auto", 0.0)
    )


def rows(n=60, m=None):
    rng = np.random.default_rng(0)
    return rng.normal(size=n), rng.normal(size=n if m is None else (n, m)), rng.random(n) + 0.1


def check_curve(fit, column, x, y, w):
    keep = ~np.isnan(x + y) & (w > 0)
    hat = design(x[keep]) @ np.linalg.pinv(design(x[keep]) * np.sqrt(w[keep, None]))
    leverage = np.where(np.isnan(x), np.nan, 0)
    leverage[keep] = np.diag(hat) * np.sqrt(w[keep])
    fitted = np.polyval(np.polyfit(x[keep], y[keep], 1, w=np.sqrt(w[keep])), x)
    squares = (w * (y - fitted) ** 2)[keep]
    expected = {
        "fitted": fitted,
        "residuals": y - fitted,
        "leverage": leverage,
        "df": 2,
        "sigma": np.sqrt(squares.sum() / (keep.sum() - 2)),
        "loocv": (squares / (1 - leverage[keep]) ** 2).sum() / w[keep].sum(),
        "gcv": squares.sum() / w[keep].sum() / (1 - 2 / keep.sum()) ** 2,
    }
    for name, value in expected.items():
        assert_allclose(np.asarray(getattr(fit, name))[column], value, atol=1e-12, err_msg=name)


@every_chunking
def test_a_fit_does_not_depend_on_the_chunks(chunking):
    x, y, w = rows()
    fit = fit_line(*chunking(x, y, w))
    assert all(isinstance(a, da.Array) for a in (fit.fitted, fit.residuals, fit.leverage))
    check_curve(fit, ..., x, y, w)
    assert_allclose(fit(chunking(x)[0]).compute(), fit(x))
    assert repr(fit).startswith("LineFit(n=60, df=2")


@every_chunking
def test_each_curve_drops_its_own_rows(chunking):
    x, y, w = rows(m=3)
    x[[0, 30]], y[[1, 2, 40], 1], w[[5, 59]], w[7] = np.nan, np.nan, 0, np.nan
    fit = fit_line(*chunking(x, y, w), nan_policy="omit")
    for j in range(3):
        check_curve(fit, (..., j), x, y[:, j], w)


def test_curves_with_their_own_weights_cut_along_the_columns():
    x, y, _ = rows(m=2)
    w = np.abs(y[::-1])
    fit = fit_line(cut(x[:, None], 9), da.from_array(y, chunks=(25, 1)), w)
    for j in range(2):
        check_curve(fit, (..., j), x, y[:, j], w[:, j])


STAMPS = 1_700_000_000 * 10**9 + np.random.default_rng(1).integers(0, 10**12, 60)


@pytest.mark.parametrize("chunking", [uneven, frame_columns])
@pytest.mark.parametrize("dtype", ["i8", "M8[ns]", "m8[ns]", "f4"])
def test_chunks_share_the_axis_that_the_whole_has(chunking, dtype):
    x, y = STAMPS.astype(dtype), rows()[1]
    whole, data = (
        in_memory.read_data(x, y, None, "raise"),
        read_data(*chunking(x, y, None), "raise"),
    )
    assert data.axis == whole.axis
    assert_array_equal(data.x, whole.x)
    assert data.sample(ALL).bounds == whole.sample(ALL).bounds


def test_columns_keep_names_time_zones_and_missing_integers():
    frame = pd.DataFrame({"t": pd.to_datetime(STAMPS, utc=True).tz_convert("Asia/Tokyo")})
    frame["count"] = pd.array(STAMPS, "Int64")
    frame.iloc[3, 0] = frame.iloc[50, 1] = None
    lazy = dd.from_pandas(frame, npartitions=4)
    for x, y in ("t", "count"), ("count", "count"):
        whole = in_memory.read_data(frame[x], frame[y], None, "omit")
        data = read_data(lazy[x], lazy[y], None, "omit")
        assert (data.axis, data.x_name, data.y_name) == (whole.axis, x, y)
        assert_array_equal(data.sample(ALL).x, whole.sample(ALL).x)
    fit = fit_line(lazy["t"], lazy["count"], nan_policy="omit")
    assert_allclose(fit(lazy["t"]).compute(), fit(frame["t"]))
    with pytest.raises(ValueError, match="time zone"):
        fit(lazy["t"].dt.tz_localize(None))


def test_shuffled_columns_stay_paired(cluster):
    x = np.arange(400.0)
    frame = dd.from_pandas(pd.DataFrame({"x": x, "y": 3 * x, "key": x % 7}), npartitions=8)
    frame = frame.shuffle("key", shuffle_method="p2p")
    assert fit_line(frame.x, frame.y).sigma < 1e-9


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        (0, np.nan, "x has 2 missing.*omit"),
        (1, np.nan, "y has 2 missing"),
        (2, np.nan, "weights has 2 missing"),
        (0, np.inf, "x has 2 infinite"),
        (1, -np.inf, "y has 2 infinite"),
        (2, np.inf, "weights has 2 infinite"),
        (2, -1, "weights has 2 negative"),
    ],
)
def test_bad_values_are_counted_over_all_chunks(where, value, message):
    arrays = rows()
    arrays[where][[1, 58]] = value
    with pytest.raises(ValueError, match=message):
        fit_line(*uneven(*arrays))


def test_other_bad_input():
    x, y, w = uneven(*rows())
    for arguments, error, message in [
        ((x, y[1:]), ValueError, "same length; got 60 and 59"),
        ((x[x > 0], y), ValueError, "same length"),
        ((x, y, 0 * w), ValueError, "all zero"),
        ((x[x > 9], y[x > 9]), ValueError, "x is empty"),
        ((x * np.nan, y, None, "omit"), ValueError, "no rows are left"),
        ((x * 1e200, y), ValueError, "largest size in x"),
        ((x, y * 1e-200), ValueError, "largest size in y"),
        ((x, y, w * 1e308), ValueError, "largest size in weights"),
        ((x, y + 1j), TypeError, "y holds complex"),
        ((x.astype(str), y), TypeError, "x holds text"),
        ((da.ones((60, 2)), y), ValueError, "x must be one variable"),
        ((x, y, da.ones((60, 2))), ValueError, "weights must have the data's length"),
        ((x, dask.delayed(1)), TypeError, "pass a Dask array"),
        ((x, y, None, "skip"), ValueError, "nan_policy must be"),
    ]:
        with pytest.raises(error, match=message):
            fit_line(*arguments)


def test_dask_points_of_any_shape():
    fit = fit_line(*uneven(*rows()))
    points = np.array([[0, np.nan, 2], [3, 4, 5]])
    assert_allclose(fit(da.from_array(points, chunks=(1, 2))).compute(), fit(points))
    frame = dd.from_pandas(pd.DataFrame(points.T), npartitions=2)
    assert_allclose(fit(frame).compute(), fit(points.T))
    with pytest.raises(ValueError, match="infinite"):
        fit(cut(np.array([0, np.inf]), 1)).compute()
    assert_array_equal(pickle.loads(pickle.dumps(fit)).residuals, fit.residuals)


def test_pictures_show_few_rows_whole_and_a_share_of_many():
    x, y, w = rows()
    fit = fit_line(*uneven(x, y, w))
    ax = fit.plot(band=False)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    assert_allclose(ax.collections[0].get_offsets(), np.c_[x, y])
    assert_allclose(ax.lines[0].get_ydata(), fit(ax.lines[0].get_xdata()))
    dots = fit.plot_residuals().collections[0].get_offsets()
    assert_allclose(dots[:, 1], (y - fit(x)) * np.sqrt(w))
    ax = fit_line(*uneven(*rows(500_000))).plot(band=False)
    assert re.fullmatch(r"(199|200),\d+ of 500,000 rows shown", ax.get_title("right"))


def test_chunks_take_their_own_arguments_and_combine_in_order():
    x = np.arange(30.0)
    sample = read_data(cut(x, 0, *range(2, 28), 27), x, None, "raise").sample(ALL)
    firsts = sample.apply(lambda chunk: chunk.x[0])
    counts = sample.reduce(lambda chunk: [chunk.n_rows])
    found = sample.reduce(lambda _, first, count: [(first, count)], firsts, counts)
    assert found == list(zip(sample.ranges[:, 0], counts, strict=True))
    assert found[:2] == [(0, 2), (2, 1)]


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: x,
        lambda x: np.round(x),
        lambda x: np.exp(45 * x) * np.sign(x),
        lambda x: 1e9 + np.spacing(1e9) * np.round(9 * x),
        np.zeros_like,
        lambda x: np.round(x) + 1e-9 * x,
        lambda x: x / x[::-1],
    ],
)
@pytest.mark.parametrize("fetched", [50, 50_000])
def test_order_statistics_are_exact(monkeypatch, shape, fetched):
    monkeypatch.setattr("fastsmooth._data.counting._FEW_TO_FETCH", fetched)
    monkeypatch.setattr("fastsmooth._data.counting._MOST_FETCHED", fetched)
    x = shape(np.random.default_rng(0).normal(size=50_000))
    sample = read_data(*uneven(x, x, None), "raise").sample(ALL)
    for ranks in np.r_[0:5, 0:50_000:97, 49_999], np.array([[40_000, 7], [7, 25_001]]):
        assert_array_equal(sample.order_statistics(ranks), np.sort(x)[ranks])
    negated = sample.changed(lambda rows: Sample(-rows.x, -rows.y, rows.w))
    assert_array_equal(negated.order_statistics(ranks), np.sort(-x)[ranks])
    assert_array_equal(negated.y_range, -sample.y_range[::-1])


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("penalized_spline", 6),
        ("regression_spline", 6),
        ("local_polynomial", 6),
        ("smoothing_spline", 8),
    ],
)
def test_the_defaults_take_few_passes_and_give_the_fit_in_memory(name, most):
    rng, grid, passes = np.random.default_rng(0), np.linspace(0, 1, 9), []
    x = np.sort(rng.random(300_000))
    y = rng.normal(np.sin(8 * x), 0.3)
    with dask.callbacks.Callback(start=passes.append):
        fit = getattr(fsd, name)(cut(x, 100_000), cut(y, 100_000))
    assert len(passes) <= most
    assert_allclose(fit(grid), getattr(fs, name)(x, y)(grid), atol=1e-9)


def threads_in_use(_):
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return [thread_count(), *blas]


def test_a_task_takes_one_core_and_gives_the_others_back():
    sample = read_data(*uneven(*rows()), "raise").sample(ALL)
    before = threads_in_use(None)
    with dask.config.set(scheduler="threads"):
        assert set(sample.reduce(threads_in_use)) == {1}
    assert threads_in_use(None) == before


@pytest.mark.parametrize("gaps", [False, True])
def test_generating_a_chunk_and_summarising_it_are_one_task(gaps):
    x = da.random.default_rng(0).random(1000, chunks=100)
    y = da.sin(x) + x
    sample = read_data(x, da.where(x < 0.1, np.nan, y) if gaps else y, None, "omit").sample(ALL)
    sizes = []

    def note(key, result, *_):
        sizes.append(np.size(result))

    with dask.callbacks.Callback(posttask=note):
        sample.reduce(lambda chunk: chunk.y.sum())
    assert max(sizes) == 1


def test_a_missing_dask_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import fastsmooth.dask"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "fastsmooth[dask]"' in process.stderr
