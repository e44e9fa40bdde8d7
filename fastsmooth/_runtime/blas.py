"""Keeping BLAS on one thread, where threadpoolctl is installed to allow it."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_holds_limit = threading.Lock()


@cache
def _libraries() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    importlib.import_module("scipy.linalg")  # which brings its own BLAS
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Leave the cores to other threads: those of BLAS spin for a while after every product."""
    with ExitStack() as stack:
        # The limit holds for the whole process, so one thread at a time sets and lifts it.
        if _holds_limit.acquire(blocking=False):
            stack.callback(_holds_limit.release)
            if libraries := _libraries():
                stack.enter_context(libraries.limit(limits=1))
        yield
