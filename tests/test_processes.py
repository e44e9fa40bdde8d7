"""The same results from many threads, after fork, under spawn and from a read-only install."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._runtime.compile import Loop
from tests.functions import SMOOTHERS, call, noisy, table

NAMES = [*SMOOTHERS, "mars", "pca"]
ROWS = 150_000  # enough for every function to start threads


def result(name):
    if name == "pca":
        return fs.pca(table(ROWS)[0]).explained_variance
    return call(name, *(table if name == "mars" else noisy)(ROWS)).fitted[:1000]


@pytest.fixture(scope="module")
def expected():
    with fs.threads(1):
        return np.concatenate([result(name) for name in NAMES])


def test_any_number_of_threads(expected):
    with fs.threads(5):
        assert_allclose(np.concatenate([result(name) for name in NAMES]), expected, 1e-12, 1e-12)


def test_calls_from_many_threads(expected):
    with ThreadPoolExecutor(len(NAMES)) as pool:
        assert_allclose(np.concatenate([*pool.map(result, NAMES)]), expected, 1e-12, 1e-12)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_calls_in_a_child_process(method, expected):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        found = np.concatenate([*pool.map(result, NAMES, timeout=200)])
    assert_allclose(found, expected, 1e-12, 1e-12)


def test_nowhere_to_cache(tmp_path):
    code = """
import tempfile, fastsmooth as fs
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries a folder; modes would not stop root
print(round(21 * fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1).fitted[0], 9))
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"4.0"
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_loop_compiles_once_for_every_kind_of_array():
    x, y = noisy(3000)
    frozen = x.copy()
    frozen.setflags(write=False)
    for held in x, frozen, x.astype(np.float32), x[::-1]:
        fs.smoothing_spline(held, y)(held)
    modules = [module for name, module in sys.modules.items() if name.startswith("fastsmooth.")]
    loops = [v for module in modules for v in vars(module).values() if isinstance(v, Loop)]
    counts = {len(loop.dispatcher.signatures) for loop in loops if "dispatcher" in vars(loop)}
    assert counts == {1}
