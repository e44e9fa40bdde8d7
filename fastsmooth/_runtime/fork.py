"""Forking while other threads are fitting.

A child inherits the locks that other threads hold, and nothing ever releases them. A fit takes two
kinds: Numba's while it compiles or loads a loop, and Python's while it first imports part of SciPy.
"""

# The executor has fork hooks of its own, which must not arrive while ours are waiting.
import concurrent.futures.thread  # noqa: F401
import importlib
import os
import threading

from numba.core.compiler_lock import global_compiler_lock

SCIPY_PARTS = "interpolate", "linalg", "ndimage", "optimize", "sparse", "special"
"""What the package imports on first use, to keep its own import quick."""


def make_forks_wait() -> None:
    """Have every later fork wait until no thread holds either kind of lock."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=global_compiler_lock.acquire,
            after_in_parent=global_compiler_lock.release,
            after_in_child=global_compiler_lock.release,
        )
        os.register_at_fork(before=_finish_imports)


def _finish_imports() -> None:
    """Wait for the imports that have begun, and leave none to begin."""
    if threading.active_count() > 1:
        for part in SCIPY_PARTS:
            importlib.import_module(f"scipy.{part}")
