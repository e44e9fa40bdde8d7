import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import decomposition
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.utils import estimator_checks as checks

import fastsmooth as fs
from fastsmooth.sklearn import (
    PCA,
    LocalPolynomialRegressor,
    LoessRegressor,
    MARSClassifier,
    MARSRegressor,
    PenalizedSplineRegressor,
    RegressionSplineRegressor,
    SmoothingSplineRegressor,
    SplineFeatures,
)
from fastsmooth.sklearn._regressors import _CurveRegressor
from tests.adapters.data import noisy_sine

X1, Y, W = noisy_sine(200)
COLUMN = X1[:, None]
TABLE = np.c_[X1, np.random.default_rng(1).normal(size=(200, 2))]
FRAME = pd.DataFrame(TABLE, columns=["a", "b", "c"])

CURVES = [
    (SmoothingSplineRegressor, fs.smoothing_spline, {"df": 6}),
    (PenalizedSplineRegressor, fs.penalized_spline, {"n_knots": 9, "shape": "increasing"}),
    (RegressionSplineRegressor, fs.regression_spline, {"n_knots": 4, "natural": True}),
    (LocalPolynomialRegressor, fs.local_polynomial, {"bandwidth": 0.1, "degree": 2}),
    (LoessRegressor, fs.loess, {"span": 0.3, "robust_iters": 1}),
]
REGRESSORS = [*CURVES, (MARSRegressor, fs.mars, {"max_terms": 5})]
TRANSFORMERS = [SplineFeatures(), SplineFeatures(natural=True, sparse_output=True), PCA()]


def precisions(estimator):
    if isinstance(estimator, PCA | SplineFeatures | MARSRegressor | MARSClassifier):
        names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
        return dict.fromkeys(names, "weights are precisions")
    return {}


@checks.parametrize_with_checks(
    [MARSRegressor(), MARSClassifier(), *TRANSFORMERS], expected_failed_checks=precisions
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [SplineFeatures(), PCA()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_checks_of_names_and_output(estimator, check):
    check(type(estimator).__name__, estimator)


class FirstColumn:
    """Lets scikit-learn's checks, whose data have several columns, reach a smoother of one."""

    def _checked(self, X, *, reset):
        return np.asarray(super(_CurveRegressor, self)._checked(X, reset=reset))[:, :1]


class Smoothing(FirstColumn, SmoothingSplineRegressor): ...


class Penalized(FirstColumn, PenalizedSplineRegressor): ...


class Regression(FirstColumn, RegressionSplineRegressor): ...


class Local(FirstColumn, LocalPolynomialRegressor): ...


class Loess(FirstColumn, LoessRegressor): ...


@pytest.mark.parametrize("kind", [Smoothing, Penalized, Regression, Local, Loess])
def test_checks_on_the_first_column(kind):
    results = checks.check_estimator(kind(), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    failed.pop("check_sample_weight_equivalence_on_dense_data", None)  # weights are precisions
    failed.pop("check_regressors_train", None)  # its signal is in another column
    assert len(results) > 40
    assert not failed


@pytest.mark.parametrize(("kind", "function"), [row[:2] for row in REGRESSORS] + [(PCA, fs.pca)])
def test_parameters_are_the_functions_keywords(kind, function):
    keywords = inspect.signature(function).parameters
    data = "x", "X", "y", "weights", "by"  # each has a value for every row
    assert kind().get_params() == {k: p.default for k, p in keywords.items() if k not in data}


@pytest.mark.parametrize(("kind", "function", "options"), REGRESSORS)
def test_a_regressor_is_its_function(kind, function, options, tmp_path):
    model = clone(kind(**options)).fit(COLUMN, Y, sample_weight=W)
    expected = function(X1, Y, weights=W, **options)(X1[::3])
    assert_array_equal(model.predict(COLUMN[::3]), expected)
    joblib.dump(model, tmp_path / "model")
    assert_allclose(joblib.load(tmp_path / "model").predict(COLUMN[::3]), expected)
    assert kind(**options).fit(COLUMN, np.c_[Y, -Y]).predict(COLUMN[:3]).shape == (3, 2)


@pytest.mark.parametrize("kind", [row[0] for row in CURVES])
@pytest.mark.parametrize("table", [TABLE, FRAME], ids=["array", "frame"])
def test_more_columns_are_refused(kind, table):
    model = kind()
    with pytest.raises(ValueError, match="smooths one variable, but X has 3 features"):
        model.fit(table, Y)
    with pytest.raises(NotFittedError):
        model.predict(COLUMN)


def test_fitted_attributes():
    model = SmoothingSplineRegressor(df=5)
    assert not hasattr(model, "lam_")
    model.fit(COLUMN, Y)
    assert (model.lam_, model.df_) == (model.fit_.lam, pytest.approx(5))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_dates_and_categories(frame):
    when = np.datetime64("2020-01-01", "ms") + np.arange(200).astype("m8[D]")
    dated = frame({"when": when})
    expected = fs.smoothing_spline(when, Y, df=5).fitted
    assert_allclose(SmoothingSplineRegressor(df=5).fit(dated, Y).predict(dated), expected)
    weekly = SplineFeatures(period=np.timedelta64(7, "D"), placement="uniform").fit_transform(dated)
    assert_allclose(weekly[7:], weekly[:-7], atol=1e-12)
    mixed = frame({"a": X1, "kind": np.where(W > 1, "heavy", "light")})
    model = MARSRegressor().fit(mixed, X1 + (W > 1))
    assert model.feature_names_in_.tolist() == ["a", "kind"]
    assert_allclose(model.predict(mixed), X1 + (W > 1), atol=1e-9)


@pytest.mark.parametrize("kind", [SmoothingSplineRegressor, MARSRegressor, SplineFeatures, PCA])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.ma.masked_invalid])
def test_nan_policy_holds_for_new_rows_too(kind, form):
    holed = COLUMN.copy()
    holed[3] = np.nan
    apply = kind.predict if hasattr(kind, "predict") else kind.transform
    with pytest.raises(ValueError, match='nan_policy="omit"'):
        kind().fit(form(holed), Y)
    with pytest.raises(ValueError, match='nan_policy="omit"'):
        apply(kind().fit(COLUMN, Y), form(holed))
    result = apply(kind(nan_policy="omit").fit(form(holed), Y), form(holed)).reshape(200, -1)
    assert np.flatnonzero(np.isnan(result).any(axis=1)).tolist() == [3]


def test_pipelines_and_a_parallel_search():
    columns = ColumnTransformer([("curved", SplineFeatures(), ["a"]), ("rest", PCA(1), ["b", "c"])])
    pipeline = make_pipeline(columns, LinearRegression()).set_output(transform="pandas")
    grid = {"columntransformer__curved__n_knots": [0, 4]}
    search = GridSearchCV(pipeline, grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=2)
    best = search.fit(FRAME, Y).best_estimator_
    names = [f"curved__a_sp_{k}" for k in range(8)] + ["rest__pca0"]
    assert best[-1].feature_names_in_.tolist() == names

    pipeline = make_pipeline(ColumnTransformer([("x", "passthrough", ["a"])]), MARSRegressor())
    grid = {"marsregressor": [kind(**options) for kind, _, options in REGRESSORS]}
    search = GridSearchCV(pipeline, grid, cv=search.cv, n_jobs=2, error_score="raise")
    parallel = search.fit(FRAME, Y).cv_results_["mean_test_score"]
    serial = search.set_params(n_jobs=1).fit(FRAME, Y).cv_results_["mean_test_score"]
    assert_allclose(parallel, serial)
    assert search.best_score_ > 0.7


class TestSplineFeatures:
    @pytest.mark.parametrize("degree", [1, 3])
    def test_spans_what_spline_transformer_spans(self, degree):
        ours = SplineFeatures(n_knots=4, degree=degree, placement="uniform").fit_transform(TABLE)
        theirs = SplineTransformer(4 + 2, degree).fit_transform(TABLE)
        assert ours.shape == theirs.shape
        assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-9)

    @pytest.mark.parametrize("options", [{}, {"natural": True}, {"period": 9}, {"degree": 0}])
    @pytest.mark.parametrize("intercept", [True, False])
    def test_sparse_and_dense_hold_each_basis(self, options, intercept):
        features = SplineFeatures(n_knots=2, intercept=intercept, **options).fit(TABLE)
        assert [len(basis.knots) for basis in features.bases_] == [2, 2, 2]
        new = 1.5 * TABLE[:20]
        pairs = zip(features.bases_, new.T, strict=True)
        expected = np.hstack([basis(x).toarray() for basis, x in pairs])
        assert_array_equal(features.transform(new), expected)
        sparse = pickle.loads(pickle.dumps(features)).set_params(sparse_output=True).transform(new)
        assert isinstance(sparse, csr_array)
        assert_array_equal(sparse.toarray(), expected)

    @pytest.mark.parametrize("extrapolation", ["continue", "linear", "constant", "periodic"])
    @pytest.mark.parametrize("degree", [2, 3])
    @pytest.mark.parametrize(
        "knots", [None, [[-1, -4, -5], [0.2, 0, -1], [0.3, 1, 0], [0.5, 2, 1], [1, 4, 5]]]
    )
    def test_predicts_as_spline_transformer_far_outside(self, extrapolation, degree, knots):
        shared = {"degree": degree, "extrapolation": extrapolation}
        ours = SplineFeatures(knots=knots, placement="uniform", **shared).fit(TABLE)
        theirs = SplineTransformer(knots=knots or "uniform", **shared).fit(TABLE)
        rows = np.r_[TABLE, 5 * TABLE - 2]
        ours, theirs = ours.transform(rows), theirs.transform(rows)
        assert ours.shape == theirs.shape
        assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-8)

    def test_extrapolation_can_be_an_error(self):
        features = SplineFeatures(extrapolation="error").fit(TABLE)
        assert_array_equal(features.transform(TABLE), SplineFeatures().fit_transform(TABLE))
        with pytest.raises(ValueError, match=r"column 2 of X has 1 value.s. beyond"):
            features.transform([[0.5, 0, 99]])

    def test_knots_by_name_or_position(self):
        a, b, c = SplineFeatures(knots={"a": [0.5], 2: [-1, 1]}).fit(FRAME).bases_
        assert (a.knots.tolist(), len(b.knots), c.knots.tolist()) == ([0.5], 3, [-1, 1])

    @pytest.mark.parametrize("sparse", [False, True])
    def test_missing_values_as_zeros(self, sparse):
        holed = TABLE.copy()
        holed[::5, 1] = np.nan
        found = SplineFeatures(handle_missing="zeros", sparse_output=sparse).fit_transform(holed)
        expected = SplineFeatures(nan_policy="omit").fit_transform(holed)
        assert np.isnan(expected[::5, 7:14]).all()
        assert_array_equal(csr_array(found).toarray(), np.nan_to_num(expected))

    def test_rows_of_weight_zero_place_no_knots(self):
        weighted = SplineFeatures().fit(FRAME, sample_weight=W * (X1 < 0.5))
        alone = SplineFeatures().fit(FRAME[X1 < 0.5])
        assert_array_equal(weighted.transform(FRAME), alone.transform(FRAME))

    def test_tied_columns_get_fewer_functions_and_names(self):
        table = np.c_[X1, X1 > 0.9, np.ones(200)]
        features = SplineFeatures().fit(table)
        assert features.transform(table).shape[1] == len(features.get_feature_names_out()) < 21

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"df": 5, "n_knots": 2}, "give only one"),
            ({"natural": True, "degree": 2}, "cubic"),
            ({"placement": "even"}, "placement must be one of"),
            ({"extrapolation": "flat"}, "extrapolation must be one of"),
            ({"extrapolation": "linear", "period": 9}, "drop extrapolation"),
            ({"handle_missing": "zero"}, "handle_missing must be one of"),
            ({"knots": {"d": [0.5]}}, "knots names 'd'"),
            ({"knots": [[0, 1], [1, 2]]}, r"shape \(k, 3\)"),
            ({"knots": [2.0]}, "column 'a' of X"),
            ({"knots": "uniform"}, "placement='uniform'"),
            ({"knots": [[0.5], [-1, 1], [2]]}, "give a dict"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(ValueError, match=message):
            SplineFeatures(**options).fit(FRAME)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_pca_stands_in_for_scikit_learns(whiten, form):
    ours = PCA(2, whiten=whiten).fit(form(TABLE))
    theirs = decomposition.PCA(2, whiten=whiten).fit(TABLE)
    variances = "explained_variance_", "explained_variance_ratio_", "noise_variance_"
    for name in "components_", "singular_values_", "mean_", *variances:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    scores = theirs.transform(TABLE)
    assert_allclose(ours.transform(form(TABLE)), scores, atol=1e-12)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-12)
    assert_allclose(PCA().fit(TABLE, sample_weight=W).mean_, np.average(TABLE, 0, W))


@pytest.mark.parametrize("kind", [SmoothingSplineRegressor, MARSRegressor, SplineFeatures, PCA])
def test_no_new_rows_give_an_empty_result(kind):
    X = X1[:, None]
    model = kind().fit(X, np.sin(X1))
    assert len((model.predict if hasattr(model, "predict") else model.transform)(X[:0])) == 0


def test_mars_refuses_a_missing_value_in_an_unused_column_only_of_an_array():
    rows = np.random.default_rng(0).random((50, 2))
    holed = rows * [1, np.nan]
    with pytest.raises(ValueError, match=r"50 missing value.s. in the column.s. 1 "):
        MARSRegressor().fit(rows, rows[:, 0]).predict(holed)
    model = MARSRegressor().fit(pd.DataFrame(rows), rows[:, 0])
    assert_allclose(model.predict(pd.DataFrame(holed)), rows[:, 0])
