"""The same results from many threads, after fork and under spawn."""

import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._runtime.compile import LOOPS
from fastsmooth._runtime.fork import SCIPY_PARTS
from tests.functions import SMOOTHERS, call, noisy, table

NAMES = [*SMOOTHERS, "mars", "gam", "pca"]
ROWS = 150_000  # enough for every function to start threads


def result(name):
    if name == "pca":
        return fs.pca(table(ROWS)[0]).explained_variance
    return call(name, *(table if name in ("mars", "gam") else noisy)(ROWS)).fitted[:1000]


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


DEADLOCK = """
import threading, numba, numpy as np, fastsmooth as fs
from numba.core.compiler_lock import global_compiler_lock
from fastsmooth.jit import smoothing_spline_solve

x, y = np.arange(4.0), np.array([0.0, 1, 0, 1])
mine = numba.njit(lambda: smoothing_spline_solve(x, y, np.ones(4), 1.0)[0])
other = threading.Thread(target=lambda: print(21 * fs.smoothing_spline(x, y, lam=1).fitted[0]))
with global_compiler_lock:  # as while Numba compiles the user's function
    other.start()
    other.join(1)  # it now waits for the compiler
    found = mine()
other.join()
print(21 * found[0])
"""

# The child's alarm ends it if it hangs, so that it does not outlive the test.
FORK = """
import os, signal, sys, threading, time, fastsmooth as fs
from numba.core.compiler_lock import global_compiler_lock

def fit():
    return fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)

def fork():
    busy.wait()
    if not os.fork():
        signal.alarm(200)
        made = fit()
        made.to_scipy()
        print(21 * made.fitted[0], flush=True)
        os._exit(0)
    os.wait()

busy, forked = threading.Event(), threading.Event()
"""

WHILE_COMPILING = """
def first_fit():
    with global_compiler_lock:
        busy.set()
        time.sleep(0.5)
        fit().fitted

threading.Thread(target=first_fit).start()
fork()
print(21 * fit().fitted[0])
"""

WHILE_READING = """
def pause(frame, event, _):
    if event == "call" and frame.f_code.co_name == "fitted":
        busy.set()
        forked.wait()

def read(made):
    sys.setprofile(pause)
    print(21 * made.fitted[0])

threading.Thread(target=read, args=[fit()]).start()
fork()
forked.set()
"""

WHILE_IMPORTING = """
def pause(frame, event, _):
    if frame.f_globals.get("__name__") == "scipy.interpolate":
        sys.setprofile(None)
        busy.set()
        time.sleep(0.5)

def convert():
    sys.setprofile(pause)
    print(21 * fit().to_scipy()(0))

threading.Thread(target=convert).start()
fork()
"""

AFTER_THE_MAIN_THREAD = """
import threading, numpy as np, fastsmooth as fs

def late():
    threading.main_thread().join()
    x = np.random.default_rng(0).random(300_000)
    with fs.threads(2):
        print(fs.smoothing_spline(x, 8 * x, lam=1)(0.5), fs.mars(x, 8 * x)(0.5))

threading.Thread(target=late).start()
"""

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(DEADLOCK, id="a first fit while users' code compiles"),
        pytest.param(FORK + WHILE_COMPILING, id="fork while compiling", marks=forks),
        pytest.param(FORK + WHILE_READING, id="fork while reading fitted", marks=forks),
        pytest.param(FORK + WHILE_IMPORTING, id="fork while importing", marks=forks),
        pytest.param(AFTER_THE_MAIN_THREAD, id="after the main thread"),
    ],
)
def test_both_sides_finish(script):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    printed = subprocess.check_output(command, stderr=subprocess.STDOUT, timeout=300)
    assert_allclose([float(word) for word in printed.split()], [4, 4])


def test_a_fork_knows_every_part_of_scipy_that_is_imported():
    source = "".join(file.read_text("utf-8") for file in Path(fs.__file__).parent.rglob("*.py"))
    assert set(re.findall(r"from scipy(?:\.| import )(\w+)", source)) <= set(SCIPY_PARTS)


def test_a_loop_compiles_once_for_every_kind_of_array():
    x, y = noisy(3000)
    frozen = x.copy()
    frozen.setflags(write=False)
    for held in x, frozen, x.astype(np.float32), x[::-1]:
        fs.smoothing_spline(held, y)(held)
    assert {len(loop._dispatcher.signatures) for loop in LOOPS if loop._dispatcher} == {1}
