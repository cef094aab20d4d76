"""Numba's cache on disk, made to follow every kernel's source and to be optional."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache

# Numba watches only a kernel's own file, but compiles its callees from other files into it.
_SOURCES = sorted(Path(__file__).parent.glob("[!.]*.py"))
_DIGEST = sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


class _Files(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        """In the name, since a new index would vouch for old code that a full disk left there."""
        return f"{_DIGEST}-{super().get_filename_base(fullname, abiflags)}"


class _Cache(FunctionCache):
    _impl_class = _Files

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        for path in Path(self.cache_path).glob("*.nb[ci]"):
            if not path.name.startswith(_DIGEST):
                with suppress(OSError):
                    path.unlink()
        with suppress(OSError):
            super().save_overload(sig, data)


def cached(dispatcher: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Numba found no folder that it may write to.
        dispatcher._cache = _Cache(function)
    return dispatcher
