"""The members of a fit, its errors, and the data that trip other programs."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fastsmooth as fs
from fastsmooth._losses import reweighting
from tests.gam.data import FAMILIES, rms, table

D = table()
FRAME = pd.DataFrame(D).drop(columns="eta")
MIXED = "s(a) + b + g + te(b, z) + re(h)"


@pytest.fixture(scope="module")
def mixed():
    d = D | {"h": np.arange(400) % 120}
    return d, fs.gam(d, D["y"] + np.sin(d["h"]), terms=MIXED)


def assert_finite(fit, d):
    assert np.isfinite([fit.fitted, *fit.band(d)]).all()
    assert "nan" not in fit.summary()


def test_default_terms_follow_the_columns():
    frame = FRAME.assign(flag=D["z"] > 0, three=np.arange(400) % 3, w=1.0)
    fit = fs.gam(frame, "y", weights="w")
    assert fit.terms == ("s(a)", "s(b)", "s(z)", "g", "s(flag)", "s(three)")
    assert fit["s(flag)"].df == pytest.approx(1)
    assert fit["s(three)"].df <= 2
    assert rms(fit.fitted - D["eta"]) < 0.08


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_table_gives_one_fit(kind):
    frame, terms = kind(D | {"unused": [[0, 1]] * 400}), "s(a) + s(b, by=g)"
    fit = fs.gam(frame, "y", terms=terms)
    assert_array_equal(fit.fitted, fs.gam(D, "y", terms=terms).fitted)
    assert_allclose(fit(frame), fit.fitted)


def test_arrays_series_rows_and_odd_names():
    X = np.column_stack((D["a"], D["b"]))
    fit = fs.gam(X, D["y"])
    odd = fs.gam({"a b": D["a"], "Solar.R": D["b"]}, D["y"], terms="s(`a b`) + s(Solar.R)")
    assert_array_equal(odd.fitted, fit.fitted)
    assert odd["s( `a b` )"].df == fit["s(x0)"].df
    for new in X[0], X[:1].tolist(), pd.Series({"Solar.R": X[0, 1], "a b": X[0, 0]}):
        assert_allclose(odd(new), fit.fitted[:1])
    one = fs.gam(FRAME, "y", terms="s(a)")
    assert_allclose(one(D["a"]), fs.gam(FRAME.a, FRAME.y).fitted)
    assert fit(X[:0]).shape == fit.se(X[:0]).shape == (0,)


def test_the_terms_add_up_and_can_be_left_out(mixed):
    d, fit = mixed
    parts = {name: fit[name](d) for name in fit.terms}
    assert_allclose(fit.coef[0] + sum(parts.values()), fit.fitted)
    assert_allclose([parts["s(a)"].sum(), parts["te(b, z)"].sum()], 0, atol=1e-9)
    assert fit.df == pytest.approx(1 + sum(fit[name].df for name in fit.terms))
    without = {name: d[name] for name in "abgz"}
    assert_allclose(fit(without, exclude=["re(h)", "b"]), fit.fitted - parts["re(h)"] - parts["b"])
    assert_allclose(fit["te(z, b)"]([[0.2], [0.5]], [0, 1])[1, 0], fit["s(b, z)"](0.5, 0))
    assert_allclose(fit["g"](["p", "q"]), [0, fit.coef[fit.coef_names.index("g[q]")]])
    assert_allclose(fit.residuals, D["y"] + np.sin(d["h"]) - fit.fitted)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_column_that_is_passed_as_y_or_weights_gets_no_term(kind):
    frame = kind({name: D[name] for name in "aby"})
    assert list(fs.gam(frame, frame["y"], weights=frame["b"])) == ["s(a)"]
    assert "s(a)" in fs.gam(frame, frame["a"] + D["y"])  # which has only the name of a


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_the_column_that_y_is_made_from_gets_no_term(kind):
    frame = kind({"a": D["a"], "y": np.exp(D["y"])})
    assert list(fs.gam(frame, np.log(frame["y"]))) == ["s(a)"]
    total = kind({"a": np.sort(D["a"]), "b": D["b"]})
    assert list(fs.gam(total, np.exp(D["y"]).cumsum(), correlation=0)) == ["s(a)", "s(b)"]


def test_a_true_predictor_keeps_its_term():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": np.arange(1.0, 601), "b": rng.random(600)})
    a, b = frame.a, frame.b.to_numpy()
    monotone, alike_at_first = 3 * a + b, a.to_numpy() + b * (a > 300).to_numpy()
    for y in monotone, alike_at_first:
        assert list(fs.gam(frame, y)) == ["s(a)", "s(b)"]
    assert list(fs.gam(frame.assign(a=a + 1e9), a.to_numpy() + 1e9 + b)) == ["s(a)", "s(b)"]


def test_the_source_of_y_is_told_by_all_its_rows():
    frame = pd.DataFrame({"a": np.arange(1.0, 601), "b": np.random.default_rng(0).random(600)})
    a = frame.a
    for y in a > 400, a // 100, (a - a.mean()) / a.std(), np.log(a / (601 - a)), a**0.3:
        assert list(fs.gam(frame, y)) == ["s(b)"]
    dated = frame.assign(a=pd.date_range("2020", periods=600))
    assert list(fs.gam(dated, dated.a.dt.year)) == ["s(b)"]


def test_the_column_that_events_are_made_from_gets_no_term():
    import dask.dataframe as dd

    import fastsmooth.dask as fsd

    frame = pd.DataFrame({"a": D["a"], "y": D["y"]})
    assert list(fs.gam(frame, 2 * frame[["y"]])) == ["s(a)"]
    middle = frame.y.median()
    assert list(fs.gam(frame, frame.y > middle, family="binomial")) == ["s(a)"]
    lazy = dd.from_pandas(frame, 2)
    assert list(fsd.gam(lazy, 1 / (lazy.y + 100))) == ["s(a)"]
    frame["y"] = np.where(frame.y > middle, "Yes", "No")
    assert list(fs.gam(frame, frame.y == "Yes", family="binomial")) == ["s(a)"]


def test_errors_allow_for_the_choice_of_lam(mixed):
    d, fit = mixed
    X = fit.basis(d)
    ratios = fit.se(d) / np.sqrt(np.sum(X @ fit.cov * X, axis=1))
    assert 1 <= ratios.min() < ratios.max() < 1.5
    lower, upper = fit["s(a)"].band([0.2, 0.7], level=0.5)
    assert_allclose(upper - lower, 2 * 0.675 * fit["s(a)"].se([0.2, 0.7]), rtol=2e-3)


def test_pickles_and_compact_fits(mixed):
    d, fit = mixed
    copy, small = pickle.loads(pickle.dumps(fit)), pickle.loads(pickle.dumps(fit.compact()))
    assert_array_equal(copy.residuals, fit.residuals)
    assert_array_equal(small.band(d), fit.band(d))
    assert small.summary() == fit.summary()
    assert b"_gam" not in pickle.dumps(fit)
    with pytest.raises(ValueError, match="compact"):
        _ = small.fitted
    with pytest.raises(AttributeError):
        fit.df = 3


def test_pictures(mixed):
    _, fit = mixed
    panels = fit.plot()
    assert [panel.get_xlabel()[:3] for panel in panels] == ["a", "b", "g", "b", "120"]
    x, y = panels[0].lines[0].get_data()
    assert_allclose(y, fit["s(a)"](x))
    assert [label.get_text() for label in panels[2].get_xticklabels()] == ["p", "q", "r"]
    assert "2 of 5" in fit.plot(pyplot.subplots(2)[1])[0].get_title("right")
    assert len(fit.plot_residuals()) == 3
    others = fs.gam(
        D, "y", terms="s(a, by=g) + s(b, by=z) + te(a, b, z, k=4) + g:z + a:b + re(g, by=b)"
    )
    assert len(others.plot()) == 7


def test_smooths_are_straight_beyond_the_data(mixed):
    curve = mixed[1]["s(a)"]
    end = D["a"].max()
    slope = (curve(end) - curve(end - 1e-7)) / 1e-7
    assert_allclose(curve(end + np.array([1, 1e6])) - curve(end), [slope, 1e6 * slope], rtol=1e-5)


def test_offsets_by_name_and_by_value():
    d = table(family="poisson")
    named = fs.gam(d, "y", terms="s(a)", family="poisson", offset="b")
    given = fs.gam(d, "y", terms="s(a)", family="poisson", offset=d["b"])
    assert_allclose(named(d), given.fitted)
    assert_allclose(given(d, offset=d["b"]), given.fitted)
    assert_allclose(named(d, offset=0), given(d))
    with pytest.raises(ValueError, match="offset=0"):
        named({"a": [0.5]})


def test_dates_with_a_period():
    days = pd.date_range("2015-01-01", periods=1500, tz="UTC")
    season = np.sin(2 * np.pi * np.arange(1500) / 365.2425)
    y = season + np.arange(1500) / 1000 + np.random.default_rng(0).normal(0, 0.2, 1500)
    fit = fs.gam({"day": days}, y, terms='day + s(day, period="1 year")')
    assert_allclose(fit["s(day)"](days), season - season.mean(), atol=0.06)
    assert fit({"day": ["2021-01-01T00:00Z"]})[0] == pytest.approx(2.192, abs=0.1)
    assert len(fit.plot()) == 2
    with pytest.raises(ValueError, match='period="365 days"'):
        fs.gam({"day": days}, y, terms="s(day, period=365)")


def test_a_trend_and_a_season_of_one_column():
    days = np.arange("2015-01-01", "2021-01-01", dtype="M8[D]")
    t = np.arange(days.size) / 365.2425
    season, trend = np.sin(2 * np.pi * t), (t / 3 - 1) ** 2
    y = season + trend + np.random.default_rng(0).normal(0, 0.2, t.size)
    fit = fs.gam({"day": days}, y, terms='s(day) + s(day, period="1 year")')
    assert fit.terms == ("s(day)", 's(day, period="1 year")')
    assert_allclose(fit["s(day)"](days), trend - trend.mean(), atol=0.06)
    assert_allclose(fit['s(day, period="1 year")'](days), season - season.mean(), atol=0.06)


def test_missing_rows_and_zero_weights_are_as_if_absent():
    frame = FRAME.assign(w=1.0)
    frame.loc[0, "y"], frame.loc[1, "a"], frame.loc[2, "g"] = np.nan, np.nan, None
    frame.loc[3, ["w", "a"]] = 0, 50
    frame.loc[4, ["w", "g"]] = 0, "a level of no weight"
    fit = fs.gam(frame, "y", weights="w", nan_policy="omit")
    clean = fs.gam(FRAME[5:], "y")
    assert_allclose(fit.fitted[5:], clean.fitted)
    assert_allclose(fit.fitted[[0, 3]], clean(frame.iloc[[0, 3]]))
    assert np.isnan(fit.fitted[[1, 2, 4]]).all()
    assert np.isnan([fit(frame[1:3]), fit.se(frame[1:3])]).all()
    assert "n=395" in repr(fit)
    with pytest.raises(ValueError, match=r"X has 2 missing.*'a', 'g' and y has 1.*395 of the 400"):
        fs.gam(frame, "y", weights="w")


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie"])
def test_units_do_not_matter(family, factor):
    d, terms = table(family=family), "s(a) + b + te(b, z)"
    fit = fs.gam(d, "y", terms=terms, family=family)
    scaled = d | {"y": d["y"] * factor, "a": d["a"] * factor, "b": d["b"] / factor}
    other = fs.gam(scaled, "y", terms=terms, family=family, weights=np.full(400, factor))
    assert_allclose(other.fitted / factor, fit.fitted, rtol=1e-3, atol=1e-4)
    assert_allclose(other.se(scaled) / factor, fit.se(d), rtol=1e-2)


def test_shifts_do_not_matter():
    fit = fs.gam(D, "y", terms="s(a) + b")
    far = {name: D[name] + 1e9 for name in "aby"}
    moved = fs.gam(far, "y", terms="s(a) + b")
    assert_allclose(moved.fitted - 1e9, fit.fitted, atol=1e-5)
    assert_allclose(moved.se(far), fit.se(D), rtol=1e-4)


@pytest.mark.parametrize("shift", [1e3, 1e9])
@pytest.mark.parametrize("terms", ["a*b", "a*b*g", "g + a:g", "a*b*z"])
def test_shifts_do_not_matter_in_products(terms, shift):
    far = D | {name: D[name] + shift for name in "ab"}
    fit, moved = fs.gam(D, "y", terms=terms), fs.gam(far, "y", terms=terms)
    assert_allclose(moved.fitted, fit.fitted, atol=1e-5)
    assert_allclose(moved.se(far), fit.se(D), rtol=1e-4)
    assert_allclose(moved.basis(far) @ moved.coef, fit.fitted, atol=1e-5)
    assert_allclose(moved.coef[0] + sum(moved[name](far) for name in moved), fit.fitted, atol=1e-5)
    assert "measures" not in fit.summary()


def test_a_product_is_centred_only_where_simpler_terms_make_up_for_it():
    a, b = D["a"] + 100, D["b"] + 1000
    fit = fs.gam({"a": a, "b": b}, D["y"], terms="b + a:b")
    X = np.column_stack((np.ones(400), b, a * b))
    assert_allclose(fit.fitted, X @ np.linalg.lstsq(X, D["y"])[0], atol=1e-6)
    assert "a:b measures a from 100.5" in fit.summary()


def test_a_log_link_for_a_y_that_is_often_negative():
    for seed in range(4):
        d = table(300, seed=seed)
        fit = fs.gam(d, d["y"] - 0.1, terms="s(a)", link="log")
        assert rms(fit.fitted - np.maximum(np.sin(6 * d["a"]) + 0.4, 0)) < 0.12
        assert fit.sigma**2 == pytest.approx(fit.deviance / (300 - fit.df))


def test_sigma_and_aic_are_those_of_the_fit_that_has_the_shape():
    fit = fs.gam(D, "y", terms="s(a, shape='increasing')", correlation=0)
    level = fs.gam(D, "y", terms="1")
    assert fit.sigma**2 == pytest.approx(fit.deviance / (400 - fit.df))
    assert fit.aic == pytest.approx(level.aic, abs=5)


def test_a_surface_that_has_vanished_is_pale():
    fit = fs.gam(D, "y", terms="s(a) + s(b) + g + ti(a, b)", select=True)
    colours = fit["ti(a, b)"].plot().collections[0].get_facecolor()
    assert fit["ti(a, b)"].df < 0.01
    assert colours.min() > 0.9


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize(
    "y", [D["a"] > 0.5, abs(D["a"] - 0.5) < 0.2, (D["g"] == "q") | (D["z"] > 0)]
)
def test_separation_gives_a_fit_that_says_so(y, link):
    fit = fs.gam(D, y, terms="s(a) + s(b) + g", family="binomial", link=link)
    assert_finite(fit, D)
    assert "separate" in fit.summary()
    assert np.mean(abs(fit.residuals[D["g"] == "q"])) < 0.05


def test_one_event_in_ten_thousand():
    d = table(10_000)
    fit = fs.gam(d, np.arange(10_000) == 7, terms="s(a) + s(b) + g", family="binomial")
    assert_finite(fit, d)
    assert fit.fitted.sum() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_counts_near_a_million(family):
    y = np.random.default_rng(0).poisson(1e6 * np.exp(D["eta"]))
    fit = fs.gam(D, y, terms="s(a) + s(b) + g", family=family)
    assert rms(np.log(fit.fitted / 1e6) - D["eta"]) < 5e-4


def test_linear_predictors_beyond_709():
    d = table(4000)
    y = np.random.default_rng(0).random(4000) < expit(300 * d["z"])
    steep = fs.gam(d, y, terms="z", family="binomial")
    assert steep(d, "link").max() > 709
    assert_finite(steep, d)
    counts = table(family="poisson")
    fit = fs.gam(counts, "y", terms="s(a) + b", family="poisson")
    shifted = fs.gam(counts, "y", terms="s(a) + b", family="poisson", offset=np.full(400, 800))
    assert_allclose(shifted.fitted, fit.fitted, rtol=1e-4)
    assert np.isfinite(fit.band({"a": [0.5], "b": [1e4]})).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_identical_and_constant_columns_change_nothing(family):
    d = table(family=family)
    plain = fs.gam(d, "y", terms="s(a, k=10) + b", family=family)
    d |= {"a2": d["a"], "b2": d["b"], "c": np.full(400, 0.1), "same": ["s"] * 400}
    terms = "s(a, k=10) + s(a2, k=10) + b + b2 + c + s(c) + same + ti(b, c)"
    fit = fs.gam(d, "y", terms=terms, family=family)
    assert_allclose(fit.fitted, plain.fitted, atol=1e-3)
    assert [fit[name].df for name in ("b2", "c", "s(c)", "same")] == [0] * 4
    assert "b2 lost 1 column" in fit.summary()
    assert len(fit.plot()) == 8


def test_factors_coded_by_numbers_with_a_lone_row_or_unseen_levels():
    codes = np.where(D["g"] == "q", 3, 2)
    frame = FRAME.assign(number=codes, code=pd.Categorical(codes, [7, 3, 2]))
    fits = [fs.gam(frame, "y", terms=f"s(a) + {term}") for term in ("number", "s(number)", "code")]
    assert_allclose([fit.fitted for fit in fits[1:]], [fits[0].fitted] * 2, atol=1e-6)
    assert fits[2].coef_names[-1] == "code[2]"
    frame.loc[0, "g"] = "lone"
    for family, y in ("gaussian", D["y"]), ("binomial", D["y"] > 0.5):
        assert_finite(fs.gam(frame, y, terms="s(a, by=g)", family=family), frame)
    new = frame[:2].assign(g="new", code=7)
    with pytest.raises(ValueError, match=r"X\['code'\] holds 7, which the fit never saw"):
        fits[2](new)
    random = fs.gam(frame, "y", terms="s(a) + re(g)")
    assert_array_equal(random(new), random(new, exclude="re(g)"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [5, 14])
def test_more_coefficients_than_rows(p, family):
    d = table(14, family)
    X = np.column_stack((d["a"], np.random.default_rng(1).random((14, p - 1))))
    fit = fs.gam(X, d["y"], family=family)
    assert fit.coef.size > 14 > fit.df
    assert_finite(fit, X)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("shape", ["'increasing'", "('decreasing', 'convex')"])
def test_a_shape_holds_beside_a_tensor(shape, family):
    d = table(family=family)
    fit = fs.gam(d, "y", terms=f"te(a, b) + s(a, shape={shape})", family=family)
    slopes = np.diff(fit["s(a)"](np.linspace(-1, 2, 300)))
    assert (slopes if "incr" in shape else np.r_[-slopes, np.diff(slopes)]).min() > -1e-9
    assert_finite(fit, d)


@pytest.mark.parametrize("far", [30, 1e3, 1e9])
def test_a_far_outlier_leaves_the_rest_alone(far):
    d = D | {"a": np.r_[far, D["a"][1:]]}
    fit = fs.gam(d, "y", terms="s(a) + s(b) + g")
    assert rms((fit.fitted - D["eta"])[1:]) < 0.08


def test_levels_keep_the_order_of_their_dtype():
    fit = fs.gam({"c": pd.cut(10 * FRAME.z, [-50, -9, -1, 50])}, D["y"])
    assert fit.coef_names[1:] == ("c[(-9, -1]]", "c[(-1, 50]]")


def test_a_skewed_column():
    x = np.exp(2 * D["z"])
    assert rms(fs.gam(x, D["z"] + D["y"] - D["eta"]).fitted - D["z"]) < 0.12


def test_exact_data_and_the_limits_of_lam():
    for y in np.full(400, 3.0), 2 * D["a"] - 1:
        assert_allclose(fs.gam(D, y, terms="s(a) + s(b)").fitted, y, atol=1e-9)
    assert fs.gam(D, "y", terms="1").fitted == pytest.approx(D["y"].mean())
    for lam, df in ("0", 9), ("1e-300", 9), ("1e300", 1), ("inf", 1):
        assert fs.gam(D, "y", terms=f"s(a, k=10, lam={lam})")["s(a)"].df == pytest.approx(df)


def test_select_removes_a_term():
    assert fs.gam(D, "y", terms="s(a) + s(b) + s(z) + g", select=True)["s(z)"].df < 0.7


def test_a_fit_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(reweighting, "_MOST_STEPS", 3)
    with pytest.raises(ValueError, match="did not converge"):
        fs.gam(table(family="poisson"), "y", terms="s(a)", family="poisson")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": "s(aa)"}, "s\\(aa\\) names the column 'aa'.*did you mean 'a'"),
        ({"terms": "ss(a)"}, "expected s\\(\\), te"),
        ({"terms": "__import__('os')"}, "expected s\\(\\), te"),
        ({"terms": "y ~ a"}, "found '~'"),
        ({"terms": "s(a"}, "found the end"),
        ({"terms": ""}, "found the end"),
        ({"terms": "s(y)"}, "which is y"),
        ({"terms": "s(a) + s(a, k=5)"}, "twice"),
        ({"terms": "s(a, kk=5)"}, "no option 'kk'"),
        ({"terms": "s(a, k=3)"}, "from 4 to 1000"),
        ({"terms": "te(a, b, k=(5, 5, 5))"}, "one for each column"),
        ({"terms": "te(a, b, k=100)"}, "limit is 3,000"),
        ({"terms": "te(a)"}, "two or three"),
        ({"terms": "s(g)"}, "re\\(g\\)"),
        ({"terms": "s(a, shape='up')"}, "'increasing'"),
        ({"terms": "s(a, period='1 month')"}, "weeks or years"),
        ({"terms": "s(a, period='1 day')"}, "holds numbers"),
        ({"terms": "b", "correlation": 0.5}, "first smooth"),
        ({"family": "binomial"}, "y must be from 0 to 1"),
        ({"family": "binomial", "y": 2 + (D["z"] > 0)}, "runs from 2 to 3"),
        ({"family": "poisson"}, "at least 0"),
        ({"family": "poisson", "y": np.zeros(400)}, "0 in every row"),
        ({"family": "gamma", "y": np.arange(400)}, "positive"),
        ({"family": "normal"}, "'gaussian'"),
        ({"link": "logit"}, "'identity', 'log'"),
        ({"y": "g"}, "y holds text"),
        ({"y": "yy"}, "did you mean 'y'"),
        ({"y": D["y"][1:]}, "same length"),
        ({"y": np.r_[np.inf, D["y"][1:]]}, "infinite"),
        ({"weights": D["z"]}, "negative"),
        ({"weights": np.zeros(400)}, "all zero"),
        ({"weights": np.arange(400) < 2, "terms": "a + b"}, "nothing is left to measure"),
    ],
)
def test_errors_say_what_is_wrong(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.gam(FRAME, **{"y": "y"} | options)


def test_errors_of_a_fit(mixed):
    d, fit = mixed
    with pytest.raises(KeyError, match=r"no term 's\(b\)'; its terms are 's\(a\)'"):
        fit["s(b)"]
    with pytest.raises(ValueError, match="exclude: the fit has no term"):
        fit(d, exclude=["z"])
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'h'"):
        fit(D)
    with pytest.raises(ValueError, match="infinite"):
        fit["s(a)"](np.inf)


@pytest.mark.parametrize("spread", [0.1, 1, 4])
def test_the_modes_of_many_splines_are_those_of_the_penalty(spread):
    from fastsmooth._gam.basis.margins import Margin, _penalty_root, modes

    x = np.sort(np.random.default_rng(0).lognormal(0, spread, 5000))
    space = Margin.place(0, x, 150, 0.0).space
    functions, roughness = modes(space, straight=False)
    assert_allclose(functions.T @ functions, np.eye(150), atol=1e-9)
    assert np.ptp(functions[:, 0]) < 1e-12
    root = _penalty_root(space) @ functions / np.sqrt(np.maximum(roughness, roughness[2]))
    assert_allclose(root.T @ root, np.diag(roughness > 0), atol=1e-6)


def test_a_basis_that_grows_on_many_counts_ends_as_if_its_size_were_given():
    rng = np.random.default_rng(0)
    x = rng.random(100_000)
    y = rng.poisson(np.exp(np.sin(90 * x)))
    grown = fs.gam(x, y, family="poisson")
    k = grown.coef.size
    given = fs.gam(x, y, terms=f"s(x0, k={k})", family="poisson")
    assert k > 50
    assert_allclose(grown.fitted, given.fitted, rtol=2e-3)
