"""`@kernel`: numba compilation, with a disk cache that is safe on shared machines.

numba's own cache refuses to import from a read-only install and home, misses edits to a callee in
another file, and numbers its files through an index that concurrent jobs can race on. Here each
compiled signature is one file, written atomically and named by a hash of all that it depends on.
Processes that need the same kernel at once share the work: one compiles it, and the others wait and load it.
"""

import fcntl
import functools
import gc
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from hogwild_envs.caching import HEX, evict, mark_used, private_cache_folder
from hogwild_envs.callees import CalleeCompiler
from hogwild_envs.files import write_atomically

# Everything but "no NaN" and "no infinity", which would delete the checks for them.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
CACHE_BYTES = 256 * 2**20
PATIENCE_SECONDS = 20.0  # for another process's compiling, as that process may have been suspended

_CALLEE_SOURCE = Path(inspect.getfile(CalleeCompiler)).read_text(encoding="utf-8")

_kernels: list[Any] = []
_journals: list[IO[bytes]] = []
_sources: dict[str, str] = {}  # by module


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `numba.njit`, bare or with options. Import callees with `from module import name`."""
    if function is None:
        return functools.partial(kernel, **options)
    options = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": _is_ours(function), **options}
    file = Path(function.__code__.co_filename)
    # A notebook's cell has no file, and a closure holds values that its source does not show.
    has_source = file.is_file() and function.__module__ in sys.modules and not function.__closure__
    if not has_source or numba.config.DISABLE_JIT:
        return numba.njit(**options)(function)
    _note_source(function.__module__, file)
    options.pop("cache", None)  # it has ours
    compiled = _Kernel(function, options.pop("locals", {}), {"nopython": True, **options})
    compiled._cache = _KernelCache(function, compiled.targetctx)
    _kernels.append(compiled)
    return compiled


def _is_ours(function: Callable[..., Any]) -> bool:
    """A user's kernel keeps all its forms, as it may be used in any way that numba allows."""
    return (function.__module__ or "").partition(".")[0] in ("hogwild", "hogwild_envs")


class _Kernel(CPUDispatcher):
    @property
    def _numba_type_(self) -> Any:
        """What other kernels call. Most are never called from Python, and its wrapper is slow to compile."""
        return numba.types.Dispatcher(self._callee)

    @functools.cached_property
    def _callee(self) -> Any:
        is_cached = isinstance(self._cache, _KernelCache)
        if self.targetoptions.get("no_cpython_wrapper") or not (is_cached and _is_ours(self.py_func)):
            return self
        options = {**self.targetoptions, "no_cpython_wrapper": True}
        callee = _Kernel(self.py_func, self.locals, options, pipeline_class=CalleeCompiler)
        callee._cache = _KernelCache(self.py_func, self.targetctx, variant=_CALLEE_SOURCE)
        return callee

    def compile(self, sig: Any) -> Any:
        if sig in self.overloads or not (path := missing_file(self, sig)):
            return super().compile(sig)
        with global_compiler_lock, _turn_to_compile(path), _without_collecting():
            return super().compile(sig)


def missing_file(compiled: Any, signature: Any) -> Path | None:
    """Where the cache would keep this form of a kernel, if it could and has yet to."""
    path = compiled._cache.path(signature) if isinstance(compiled._cache, _KernelCache) else None
    return None if path is None or path.exists() else path


@contextmanager
def _turn_to_compile(path: Path) -> Iterator[None]:
    """Locks one byte of the cache's lock file. Going ahead without it only wastes time."""
    place, deadline = int(_digest(path.name)[:7], 16), time.monotonic() + PATIENCE_SECONDS
    with suppress(OSError):  # a file system without locks
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.lockf(_lock_file(path.parent, os.getpid()), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
                break
            time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.lockf(_lock_file(path.parent, os.getpid()), fcntl.LOCK_UN, 1, place)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _lock_file(folder: Path, process: int) -> int:
    """It stays open, as closing it would release all of the process's locks."""
    return os.open(folder / "kernels.lock", os.O_RDWR | os.O_CREAT, 0o600)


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
            rtsys.initialize(compiled.targetctx)  # slow, and every child would need it

    def prepare_to_compile(self) -> None:
        """Slow, and needed by every child that finds a kernel missing."""
        for compiled in _kernels[:1]:
            compiled.targetctx.refresh()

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
        ours = origin.startswith("hogwild") or isinstance(value, _Kernel)
        if origin != module_name and _holds_compiled_code(value) and ours:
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
    return is_record or isinstance(value, _Kernel) or type(value).__module__.startswith("numba")


class _KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any], context: Any, variant: str = "") -> None:
        self._function, self._variant = function, variant
        self._context = context
        self._read: set[Path] = set()

    @functools.cached_property
    def stem(self) -> str:
        processor = self._context.codegen().magic_tuple()
        source = _source_digest(self._function.__module__)
        versions = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, self._variant)
        return (
            f"{self._function.__name__}-{_digest(self._function.__qualname__, source, processor, versions)}"
        )

    def path(self, signature: Any) -> Path | None:
        folder = private_cache_folder()
        return folder and folder / f"{self.stem}-{_digest(str(signature))}.kernel"

    def _load(self, path: Path | None) -> Any:
        if path is None or not path.exists():
            return None
        self._read.add(path)
        mark_used(path)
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
        if path := self.path(sig):
            for journal in _journals:
                with suppress(OSError):
                    journal.write(f"{path.name}\n".encode())
        return self._load(path)

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self.path(sig)
        if path and not cres.library.has_dynamic_globals:
            _evict_once(path.parent)
            content = serialize.dumps(cres._reduce())
            with suppress(OSError):  # a full disk only costs the next run a compilation
                write_atomically(path, hashlib.sha256(content).digest() + content)
