"""Machine code on disk, a file for each loop: ``<folder>/<platform>/<version>/<loop>``.

Numba's own cache watches only the file that defines a loop, ignores a folder that it cannot write
to, and raises on a damaged file. Here a file that cannot be read or written costs only a compile.
"""

import hashlib
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


def _version() -> str:
    """A digest of the whole package, since a loop holds helpers and constants from anywhere."""
    package = files("fastsmooth")
    source = b"".join(_sources(package)) if package.is_dir() else b""
    # An install without its source cannot tell stale code from fresh, so it shares none.
    return _digest(hashlib.sha256(source or uuid.uuid4().bytes).digest(), numba.__version__)


_VERSION = _version()  # now, since an upgrade may change the files under a running process


class _VersionCheck:
    """Travels with a loop into the cache of users' own code, and spoils it after an upgrade."""

    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (_VERSION,)


def check_version(version: str) -> _VersionCheck:
    """Raise the error that Numba takes for a cache miss. Users' caches name this: never move it."""
    if version != _VERSION:
        raise OSError("this code was compiled with another version of fastsmooth")
    return _VersionCheck()


def cache_folders() -> list[Path]:
    """Where machine code is looked for. It is written to the first of them that takes it."""
    this_install = f"fastsmooth_{_digest(str(_PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, this_install)]
    return [_PACKAGE / "__pycache__" / "loops", Path(user_cache_dir("numba", False), this_install)]


class LoopCache(NullCache):
    """The cache of one loop, with the two methods that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any], codegen: Any) -> None:
        processor, python = codegen.magic_tuple(), sys.implementation.cache_tag
        platform = _digest(processor, python, numba.config.BOUNDSCHECK)
        name = f"{function.__module__}.{function.__qualname__}"
        self._files = [folder / platform / _VERSION / name for folder in cache_folders()]

    def read(self) -> bytes | None:
        """The stored code, if some folder holds it whole."""
        for file in self._files:
            with suppress(OSError):
                stored = file.read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(code).digest():
                    return code
        return None

    def load_overload(self, _signature: Any, context: Any) -> Any:
        """The compiled loop, or None to have it compiled."""
        context.refresh()
        code = self.read()
        return None if code is None else CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, _signature: Any, compiled: Any) -> None:
        """Store a loop that has just been compiled, and delete the code of other versions."""
        compiled.environment.consts.append(_VersionCheck())
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        code = dumps(compiled._reduce())
        for file in self._files:
            with suppress(OSError):
                _delete_siblings(file.parent)
                _write_whole(file, hashlib.sha256(code).digest() + code)
                return


def _delete_siblings(folder: Path) -> None:
    for other in folder.parent.glob("*"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)


def _write_whole(file: Path, contents: bytes) -> None:
    """Write under another name first, so that no other process reads half a file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(uuid.uuid4().hex)
    try:
        draft.write_bytes(contents)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
