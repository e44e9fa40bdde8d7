"""What users stored opens, whole, in every later release."""

import io
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastsmooth as fs
from fastsmooth import jit
from fastsmooth import sklearn as estimators
from fastsmooth._pickle import FORMAT_VERSION, rebuild
from tests.pickles.write import observed, results
from tests.pickles.write_estimators import output


class OnlyPlainData(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.startswith("numpy") or (module, name) == ("fastsmooth._pickle", "rebuild")
        return super().find_class(module, name)


def assert_shows(result, points, expected):
    found = observed(result, points)
    for name, value in expected.items():
        assert_allclose(found[name], value, 1e-9, 1e-12, err_msg=f"{name} of {result!r}")


def test_a_round_trip_holds_plain_data_and_loses_nothing():
    for result, points in results():
        copy = OnlyPlainData(io.BytesIO(pickle.dumps(result))).load()
        assert type(copy) is type(result)
        assert repr(copy) == repr(result)
        assert_shows(copy, points, observed(result, points))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_opens(version):
    stored = pickle.loads(Path(__file__).with_name(f"format{version}.pickle").read_bytes())
    assert len(stored) >= 25
    for result, points, expected in stored:
        assert_shows(result, points, expected)


def test_a_newer_format_asks_for_an_upgrade():
    kind, version, state = fs.smoothing_spline([0, 1, 2], [0, 1, 0]).__reduce__()[1]
    with pytest.raises(ValueError, match="upgrade fastsmooth"):
        rebuild(kind, version + 1, state)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_released_estimators_open_and_refit(name):
    files = Path(__file__).parent.glob("estimators-*.pickle")
    stored = [entry for file in files for entry in pickle.loads(file.read_bytes())]
    of_this_class = [entry for entry in stored if type(entry[0]) is getattr(estimators, name)]
    assert of_this_class
    for estimator, parameters, X, y, expected in of_this_class:
        assert_allclose(output(estimator, X), expected, 1e-9, 1e-12)
        # A parameter that was added since has its default.
        assert estimator.get_params() == type(estimator)().get_params() | parameters
        assert repr(estimator) == repr(clone(estimator))
        for refitted in clone(estimator).fit(X, y), estimator.fit(X, y):
            assert_allclose(output(refitted, X), expected, 1e-7, 1e-9)


@pytest.mark.parametrize("name", jit.__all__)
def test_the_jit_functions_pickle_by_name(name):
    function = getattr(jit, name)
    assert pickle.loads(pickle.dumps(function)) is function
