"""Settings for the tests and the doctests alike."""

import os

import pytest

os.environ["MPLBACKEND"] = "agg"
# BLAS threads spin while they wait, which starves the other test processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")
