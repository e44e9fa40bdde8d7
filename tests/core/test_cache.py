"""The compile cache when it is stale, damaged, full or read-only; and `precompile`."""

import errno
import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest

import fastsmooth as fs
import fastsmooth.jit
from fastsmooth import _precompile
from fastsmooth._runtime import cache
from fastsmooth._runtime import compile as compiling

PACKAGE = Path(fs.__file__).parent


def double(value: float) -> float:
    return 2 * value


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache. Loops made in the test are not counted among the package's."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "LOOPS", [])
    return tmp_path


def had_to_compile():
    """Call a loop as a new process would."""
    loop = compiling.loop(double)
    assert loop(21.0) == 42
    return bool(loop.dispatcher().stats.cache_misses)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def fail_writes(monkeypatch, code):
    """Modes would not stop root, and no test can fill a disk."""

    def write_bytes(path, _):
        path.touch()
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", write_bytes)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:2000] + b"\xff" * 64 + b[2064:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    assert had_to_compile()
    (file,) = files_in(folder)
    file.write_bytes(damage(file.read_bytes()))
    assert had_to_compile()
    assert not had_to_compile()


def test_a_full_disk_is_left_as_it_was(folder, monkeypatch):
    fail_writes(monkeypatch, errno.ENOSPC)
    assert had_to_compile()
    assert not files_in(folder)


def test_a_read_only_cache_is_used(folder, monkeypatch):
    assert had_to_compile()
    (folder / "plain").touch()
    assert len({file.stat().st_mode for file in files_in(folder)}) == 1  # other users can read it
    for path in folder, *folder.rglob("*"):
        path.chmod(0o555)
    fail_writes(monkeypatch, errno.EROFS)
    assert not had_to_compile()


def test_the_users_folder_serves_a_read_only_install(folder, monkeypatch):
    (folder / "install").touch()  # no folder can be made inside a file
    monkeypatch.setattr(cache, "_PACKAGE", folder / "install")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_: folder / "home")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert had_to_compile()
    assert not had_to_compile()
    assert len(files_in(folder / "home")) == 1


def test_the_code_of_other_versions_is_deleted(folder, monkeypatch):
    for version in "abc":
        monkeypatch.setattr(cache, "_VERSION", version)
        assert had_to_compile()
    assert len(files_in(folder)) == 1


def test_threads_that_race_compile_a_loop_once(folder):
    loop, barrier = compiling.loop(double), threading.Barrier(4, timeout=60)

    def first_call(_):
        barrier.wait()
        return loop.dispatcher()

    with ThreadPoolExecutor(4) as pool:
        (dispatcher,) = set(pool.map(first_call, range(4)))
    assert dispatcher(1.0) == 2


def python(*arguments, cwd=None, **variables):
    command = [sys.executable, *arguments]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


def test_a_zip_install_with_nowhere_to_write(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", PACKAGE.parent, PACKAGE.name)
    code = """
import numpy as np
from fastsmooth._runtime import sorting
moved = sorting.take_rows(np.arange(3e3), 2999 - np.arange(3000))
print(".zip" in sorting.__file__, moved[0])
"""
    nowhere = {"NUMBA_CACHE_DIR": "", "HOME": archive, "XDG_CACHE_HOME": archive}
    result = python("-c", code, cwd=tmp_path, PYTHONPATH=archive, **nowhere)
    assert (result.stdout, result.stderr) == ("True 2999.0\n", "")


USERS_CODE = """
import numba
from fastsmooth.jit import scale

@numba.njit(cache=True)
def mine(value):
    return scale(value)

print(scale(1.0), mine(1.0), "loaded" if mine.stats.cache_hits else "compiled")
"""

A_LOOP = """
from fastsmooth._runtime.compile import loop
from fastsmooth._runtime.constant import FACTOR

@loop
def scale(value: float) -> float:
    return FACTOR * value
"""


def test_an_upgrade_of_one_constant_reaches_our_loops_and_the_users(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "fastsmooth", ignore=lambda *_: ["__pycache__"])
    (package / "jit.py").write_text(A_LOOP)
    (tmp_path / "mine.py").write_text(USERS_CODE)

    def run_with(factor):
        (package / "_runtime" / "constant.py").write_text(f"FACTOR = {factor}")
        result = python("-B", "mine.py", cwd=tmp_path, NUMBA_CACHE_DIR="")
        return result.stdout.strip() or result.stderr

    found = [run_with(factor) for factor in (2, 2, 3, 3)]
    assert found == ["2.0 2.0 compiled", "2.0 2.0 loaded", "3.0 3.0 compiled", "3.0 3.0 loaded"]
    assert len(files_in(package / "__pycache__")) == 1


def test_a_disabled_compiler_is_refused():
    result = python("-m", "fastsmooth", NUMBA_DISABLE_JIT=1)
    assert result.returncode == 1
    assert result.stderr.startswith("fastsmooth cannot run with NUMBA_DISABLE_JIT")


def test_precompile_warns_if_nothing_is_stored(folder, monkeypatch):
    monkeypatch.setattr(_precompile, "LOOPS", [compiling.loop(double)])
    fail_writes(monkeypatch, errno.ENOSPC)
    with pytest.warns(RuntimeWarning, match="1 of 1 .* set NUMBA_CACHE_DIR"):
        fs.precompile()


def test_the_command_stores_every_loop():
    result = python("-m", "fastsmooth")
    assert (result.returncode, result.stderr) == (0, "")
    # A module that the command missed may have been compiled by another test, so count too.
    counted = "import fastsmooth as fs; fs.precompile(); print(len(fs._precompile.LOOPS))"
    for module in pkgutil.walk_packages(fs.__path__, "fastsmooth."):
        importlib.import_module(module.name)
    assert int(python("-c", counted).stdout) == len(compiling.LOOPS)
    assert all(loop.precompile() for loop in compiling.LOOPS)
