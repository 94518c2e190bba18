"""Optional packages, imported on use."""

import importlib
from types import ModuleType

from hogwild_envs.errors import InputError


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_for} needs {module}, which cannot be imported ({error}). "
            f'In the hogwild folder, run: pip install ".[{extra}]"'
        ) from None
