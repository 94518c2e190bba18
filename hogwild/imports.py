"""Import the modules that --task, --model and --algo name, but not from a run folder that is being opened."""

import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from hogwild_envs.errors import InputError

# Each folder, and the modules that the user has named and that may therefore lie in it.
_distrusted: ContextVar[tuple[tuple[Path, Collection[str]], ...]] = ContextVar("distrusted", default=())


@contextmanager
def distrusting(folders: Iterable[Path], *, but_for: Collection[str] = ()) -> Iterator[None]:
    """Meanwhile, `import_user_module` takes nothing from inside these folders."""
    added = tuple((folder.expanduser().resolve(), but_for) for folder in folders)
    token = _distrusted.set(_distrusted.get() + added)
    try:
        yield
    finally:
        _distrusted.reset(token)


def import_user_module(name: str, setting: str) -> ModuleType:
    """Looks in the current folder last. A package's `__main__` is refused, as importing it runs a program."""
    parts = name.split(".")
    if not all(part.isidentifier() for part in parts) or "__main__" in parts[1:]:
        raise InputError(
            f"{setting}: {name!r} is not a module's name. Write it as for an import, like my_package.envs."
        )
    closed, here = [folder for folder, named in _distrusted.get() if name not in named], Path.cwd()
    try:
        # Once the current folder is on the path, any later import may come from it.
        is_safe = not any(here.is_relative_to(folder) for folder, _ in _distrusted.get())
        is_wanted = not closed and parts[0] not in sys.modules and not importlib.util.find_spec(parts[0])
        if str(here) not in sys.path and (is_safe or is_wanted):
            sys.path.append(str(here))
        for depth in range(1, len(parts) + 1):  # each package runs as it is passed through
            module = ".".join(parts[:depth])
            if module not in sys.modules:
                _check_origin(module, closed, setting)
            imported = importlib.import_module(module)
        return imported
    except ImportError as error:
        raise InputError(f"{setting}: {error}. Install it, or run from the folder that holds it.") from None


def _check_origin(module: str, closed: list[Path], setting: str) -> None:
    spec = importlib.util.find_spec(module)
    if spec is None and "." not in module:
        spec = PathFinder.find_spec(module, [str(Path.cwd())])
    places = [spec.origin] if spec and spec.has_location else spec and spec.submodule_search_locations
    installed = Path(sysconfig.get_path("purelib")).resolve()  # a .venv may lie in a run folder
    for place in map(Path, filter(None, places or ())):
        for path in (place.parent.resolve() / place.name, place.resolve()):
            if any(map(path.is_relative_to, closed)) and not path.is_relative_to(installed):
                raise InputError(
                    f"{setting} names {path}, which is inside the run folder and would run as code. "
                    "If you trust it, add --trust-code (in Python, trust_code=True)."
                )
