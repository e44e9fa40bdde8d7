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
