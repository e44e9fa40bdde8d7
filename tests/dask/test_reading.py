"""Reading a fit on Dask, and keeping it."""

import pickle

import dask.array as da
import numpy as np
import pytest

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._results import stand_ins
from tests.functions import assert_close, each, fixed, noisy


@each(["smoothing_spline", "penalized_spline", "local_polynomial"])
@pytest.mark.parametrize("pooled", [False, True])
def test_it_reads_as_in_memory_and_its_compact_form_lasts(name, pooled, monkeypatch):
    if pooled:
        monkeypatch.setattr(stand_ins, "CELLS_BY_COUNT", 1000)
        monkeypatch.setattr(stand_ins, "FEW_ROWS", 5000)
    x, y = noisy(6000)
    x, y = np.sort(x), np.c_[y, -y][x.argsort()]
    options = {**fixed(name), "correlation": 0}
    expected = getattr(fs, name)(x, y, **options)
    fit = getattr(fsd, name)(da.from_array(x, 3000), da.from_array(y, (3000, 2)), **options)
    assert_close(fit.solve(0.5)["x"], expected.solve(0.5)["x"])
    stored = pickle.dumps(fit.compact())
    assert b"dask" not in stored
    small, at = pickle.loads(stored), np.linspace(0.01, 0.99, 50)
    assert_close((small(at) - expected(at)) / expected.se(at), 0, atol=0.01)
    assert_close(small.se(at) / fit.se(at), 1, atol=0.01)
    assert_close(small.peaks()["x"], expected.peaks()["x"], atol=1e-3)
    np.testing.assert_allclose(small.integrate(0, 0.5), expected.integrate(0, 0.5), rtol=0.1)


def test_groups_with_their_own_dates():
    x, y = noisy(240)
    by = np.repeat(["a", "b", "c"], 80)
    time = np.datetime64("2024", "s") + ((x + 0.1 * np.repeat([2, 0, 1], 80)) * 1e7).astype("m8[s]")
    expected = fs.smoothing_spline(time, y, by=by, df=6)
    fit = fsd.smoothing_spline(da.from_array(time, 80), da.from_array(y, 80), by=by, df=6)
    a, b = np.sort(time)[[80, 160]]
    for found in fit, pickle.loads(pickle.dumps(fit.compact())):
        for member, arguments in ("solve", [[0, 0.2, 0.4]]), ("peaks", []), ("troughs", []):
            rows, wanted = (getattr(f, member)(*arguments) for f in (found, expected))
            assert rows["group"].tolist() == wanted["group"].tolist()
            assert_close((rows["x"] - wanted["x"]) / np.timedelta64(1, "D"), 0, atol=0.01)
        np.testing.assert_allclose(found.integrate(a, b), expected.integrate(a, b), rtol=1e-2)
        assert_close(found.sample(a, 2000, 0).mean(axis=0), np.mean(expected.band(a), 0), 0.02)
