"""What only a real cluster shows."""

import os
from functools import partial

import dask.array as da
import numpy as np
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd


def stop_worker(log, block, block_id):
    """End the worker that reads the last chunk for the third time, with the results it holds."""
    if block_id[0] == 9:
        with log.open("a") as file:
            print(os.getpid(), file=file)
        if len(log.read_text().split()) == 3:
            os._exit(1)
    return block


def test_a_worker_that_stops_mid_fit_changes_nothing(cluster, tmp_path):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(2000))
    y = np.sin(8 * x) + rng.normal(0, 0.3, 2000)
    expected = fs.smoothing_spline(x, y, lam=[1e-4, 1e-2], solver="two-filter")
    log = tmp_path / "readers"
    lazy_y = da.from_array(y, chunks=200).map_blocks(partial(stop_worker, log), meta=y[:0])

    fit = fsd.smoothing_spline(da.from_array(x, chunks=200), lazy_y, lam=[1e-4, 1e-2])

    _, _, stopped, *later = log.read_text().split()
    assert later
    assert stopped not in later
    assert_allclose(fit.path["score"], expected.path["score"], rtol=1e-12)
    assert_allclose(fit.fitted, expected.fitted, rtol=0, atol=1e-12)
