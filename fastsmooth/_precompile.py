"""Compiling everything ahead of use."""

import importlib
import warnings

from fastsmooth._runtime.cache import cache_folders
from fastsmooth._runtime.compile import LOOPS


def precompile() -> None:
    """Compile every loop now and store it in the cache, so that no later call waits for that.

    ``python -m fastsmooth`` does the same from a shell, say while a container image is built. The
    cache is then used even if it is read-only, on any machine with the same kind of processor.

    Warns
    -----
    RuntimeWarning
        If the cache cannot be written. This process has its loops all the same.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.precompile()  # doctest: +SKIP
    """
    for name in "jit", "_data.counting":  # the only loops that the package does not import
        importlib.import_module(f"fastsmooth.{name}")
    unstored = [loop for loop in LOOPS if not loop.precompile()]
    if unstored:
        warnings.warn(
            f"{len(unstored)} of {len(LOOPS)} compiled loops could not be stored in "
            f"{' or '.join(map(str, cache_folders()))}; set NUMBA_CACHE_DIR to a writable folder",
            RuntimeWarning,
            stacklevel=2,
        )
