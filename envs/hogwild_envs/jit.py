"""`@kernel`: numba compilation, with a disk cache that is safe on shared machines.

numba's own cache refuses to import from a read-only install and home, misses edits to a callee in
another file, and numbers its files through an index that concurrent jobs can race on. Here each
compiled signature is one file, written atomically and named by a hash of all that it depends on.
"""

import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from hogwild_envs.caching import HEX, evict, mark_used, private_cache_folder
from hogwild_envs.files import write_atomically

# Everything but "no NaN" and "no infinity", which would delete the checks for them.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
CACHE_BYTES = 256 * 2**20

_kernels: list[Any] = []
_journals: list[IO[bytes]] = []
_sources: dict[str, str] = {}  # by module


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `numba.njit`, bare or with options. Import callees with `from module import name`."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(**{"error_model": "numpy", "nogil": True, **options})(function)
    file = Path(function.__code__.co_filename)
    # A notebook's cell has no file, and a closure holds values that its source does not show.
    has_source = file.is_file() and function.__module__ in sys.modules and not function.__closure__
    if has_source and not numba.config.DISABLE_JIT:
        _note_source(function.__module__, file)
        compiled._cache = _KernelCache(function, compiled.targetctx)
        _kernels.append(compiled)
    return compiled


def kernel_key(compiled: Any) -> str:
    """A name that changes whenever the kernel's code may have, and otherwise is the same in every process.

    It is noted on the function. So a child that is sent the kernel itself, as it is a script's, agrees.
    """
    notes = vars(compiled.py_func)
    if "kernel_key" not in notes:
        notes["kernel_key"] = compiled._cache.stem if compiled in _kernels else uuid.uuid4().hex
    return notes["kernel_key"]


class KernelSharing:
    """For a process that forks: later children start with the kernels that earlier ones have needed."""

    def __init__(self) -> None:
        self._journal = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (the children inherit it)
        _journals.append(self._journal)
        for compiled in _kernels[:1]:
            compiled.targetctx.refresh()  # slow, and every child would need it

    def load(self) -> None:
        descriptor = self._journal.fileno()
        folder, files = private_cache_folder(), defaultdict[str, list[Path]](list)
        for name in sorted(set(os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode().split())):
            files[name.rpartition("-")[0]] += [folder / name] if folder else []
        for compiled in _kernels if files else []:
            for result in compiled._cache.unread(files):
                if tuple(result.signature.args) not in compiled.overloads:
                    compiled.targetctx.insert_user_function(
                        result.entry_point, result.fndesc, [result.library]
                    )
                    compiled.add_overload(result)


@functools.cache
def _evict_once(folder: Path) -> None:
    """A running job has its kernels in memory, so none needs to be spared."""
    evict(folder, [f"*-{HEX * 16}-{HEX * 16}.kernel"], limit_bytes=CACHE_BYTES, spared_seconds=0)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _note_source(module_name: str, file: Path) -> None:
    """Read when a kernel is defined: by its first call, the file may have been edited or upgraded."""
    text = file.read_text(encoding="utf-8")
    if _sources.setdefault(module_name, text) != text:  # it is being reloaded
        _sources[module_name] = text
        _source_digest.cache_clear()


@functools.cache
def _source_digest(module_name: str) -> str:
    """A hash of a module's text, its constants and the modules whose functions it imports."""
    module = sys.modules[module_name]
    parts = [_sources.get(module_name) or inspect.getsource(module)]
    for name, value in sorted(vars(module).items()):
        origin = getattr(value, "__module__", None) or ""
        ours = origin.startswith("hogwild") or any(value is compiled for compiled in _kernels)
        if origin != module_name and ours and _holds_compiled_code(value):
            parts.append(_source_digest(origin))
        elif _is_frozen_into_kernels(value):
            parts.append(f"{name}={value.tobytes().hex() if isinstance(value, np.ndarray) else value}")
    return _digest(*parts)


def _is_frozen_into_kernels(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_frozen_into_kernels, value))
    return isinstance(value, int | float | np.number | np.ndarray)


def _holds_compiled_code(value: object) -> bool:
    is_record = isinstance(value, type) and issubclass(value, tuple)
    return is_record or type(value).__module__.startswith("numba")


class _KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any], context: Any) -> None:
        self._function = function
        self._context = context
        self._read: set[Path] = set()

    @functools.cached_property
    def stem(self) -> str:
        processor = self._context.codegen().magic_tuple()
        source = _source_digest(self._function.__module__)
        versions = (sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        return (
            f"{self._function.__name__}-{_digest(self._function.__qualname__, source, processor, versions)}"
        )

    def _path(self, signature: Any) -> Path | None:
        folder = private_cache_folder()
        return folder and folder / f"{self.stem}-{_digest(str(signature))}.kernel"

    def _load(self, path: Path | None) -> Any:
        if path is None or not path.exists():
            return None
        self._read.add(path)
        mark_used(path)
        self._context.refresh()
        rtsys.initialize(self._context)
        try:
            stored = path.read_bytes()
            if hashlib.sha256(stored[32:]).digest() != stored[:32]:
                return None
            return compiler.CompileResult._rebuild(self._context, *pickle.loads(stored[32:]))
        except (OSError, ImportError, AttributeError):
            return None

    def unread(self, files: Mapping[str, list[Path]]) -> list[Any]:
        paths = [path for path in files.get(self.stem, []) if path not in self._read]
        return [result for path in paths if (result := self._load(path))]

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if path := self._path(sig):
            for journal in _journals:
                with suppress(OSError):
                    journal.write(f"{path.name}\n".encode())
        return self._load(path)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig)
        if path and not cres.library.has_dynamic_globals:
            _evict_once(path.parent)
            content = serialize.dumps(cres._reduce())
            with suppress(OSError):  # a full disk only costs the next run a compilation
                write_atomically(path, hashlib.sha256(content).digest() + content)
