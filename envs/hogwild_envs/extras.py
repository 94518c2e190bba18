"""Optional packages, imported on use."""

import importlib
import importlib.metadata
import shlex
from types import ModuleType

from hogwild_envs.errors import InputError


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs {module}, which cannot be imported ({error}). Run: {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """It names the packages themselves, so that it works in any folder, however hogwild was installed."""
    try:
        requirements = importlib.metadata.requires("hogwild") or []
    except importlib.metadata.PackageNotFoundError:
        requirements = []
    wanted = [line.partition(";")[0].strip() for line in requirements if line.endswith(f'extra == "{extra}"')]
    return shlex.join(["pip", "install", *(wanted or [f".[{extra}]"])])
