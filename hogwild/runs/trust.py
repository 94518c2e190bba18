"""A run folder may be someone else's, so opening it imports nothing from it unless the user says so."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from hogwild.imports import distrusting
from hogwild.runs.folder import OWN_PATTERNS, RunFolder


def opening(
    *paths: Path | None, trust_code: bool, named: Collection[str] = ()
) -> AbstractContextManager[None]:
    """Each path is a folder, a checkpoint or a config. The user has `named` some modules themselves."""
    folders = [] if trust_code else [_folder_of(path) for path in paths if path]
    return distrusting(filter(None, folders), but_for=named)


def _folder_of(path: Path) -> Path | None:
    """None for a file that has been taken out of its run."""
    path = path.expanduser().resolve()
    folder = path if path.is_dir() else path.parent
    run = folder.parent if folder.name == "checkpoints" else folder
    is_a_runs = path.is_dir() or any(map(path.match, OWN_PATTERNS)) or RunFolder(run).holds_a_run()
    return run if is_a_runs else None
