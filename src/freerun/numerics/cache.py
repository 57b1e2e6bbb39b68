"""Where compiled kernels are kept: Numba's disk cache, with a file name that says what is in it.

Numba alone numbers a kernel's files in the order of saving, so two processes that compile it for
different types can each take the other's code. It also keeps a kernel until its own file changes,
so after an upgrade it would run the old version of whatever that kernel calls.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

# A file with one of these holds kernels. The integrator's also read constants from its other files.
_MARKS, _INTEGRATOR = (b"numerics.jit", b"numba"), "ode"


def kept_on_disk(compiled: Any) -> Any:
    """Give a dispatcher, or a C function that is not compiled yet, its cache."""
    compiled._cache = _Cache(compiled.__wrapped__)
    return compiled


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _FilePerKey(self._cache_path, self._impl.filename_base)


class _FilePerKey:
    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = folder, stem

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, code: Any) -> None:
        self._file(key).save(key, code)

    def _file(self, key: Any) -> Any:
        name = hashlib.sha256(_kernel_source() + repr(key).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self._folder, f"{self._stem}.{name}", source_stamp=None)


@cache
def _kernel_source() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = path.read_bytes()
        if path.parent.name == _INTEGRATOR or any(mark in text for mark in _MARKS):
            digest.update(text)
    return digest.digest()
