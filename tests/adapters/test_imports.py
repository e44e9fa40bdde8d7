import importlib
import subprocess
import sys

import pytest

QUIET_IMPORT = """
import logging, os, random, signal, sys, threading, warnings
import numba, numpy as np
from numba.core import event

def settings():
    return (
        dict(os.environ), list(warnings.filters), np.geterr(), np.get_printoptions(),
        np.random.get_state()[1].tolist(), random.getstate(), list(sys.path),
        {name: value for name, value in vars(numba.config).items() if name.isupper()},
        logging.root.level, list(logging.root.handlers), signal.getsignal(signal.SIGINT),
        sys.getrecursionlimit(), sys.excepthook, threading.active_count(),
    )

before, loaded = settings(), set(sys.modules)
with event.install_recorder("numba:compile") as compiles:
    import fastsmooth
assert not compiles.buffer, "something was compiled"
assert settings() == before, [(a, b) for a, b in zip(before, settings()) if a != b]
new = set(sys.modules) - loaded
libraries = {name.partition(".")[0] for name in new} - sys.stdlib_module_names
assert libraries <= {"fastsmooth", "numba", "llvmlite", "numpy"}, libraries
"""


def test_importing_loads_compiles_and_changes_nothing():
    result = subprocess.run([sys.executable, "-c", QUIET_IMPORT], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("adapter", "library"),
    [("sklearn", "sklearn"), ("seaborn", "seaborn.objects"), ("plotnine", "plotnine")],
)
def test_a_missing_extra_is_named(adapter, library, monkeypatch):
    monkeypatch.delitem(sys.modules, f"fastsmooth.{adapter}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"fastsmooth\[{adapter}\]"):
        importlib.import_module(f"fastsmooth.{adapter}")
