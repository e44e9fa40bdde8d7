"""What users stored opens, whole, in every later release."""

import io
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._pickle import FORMAT_VERSION, rebuild
from tests.pickles.write import observed, results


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
