"""`--stage-scenes`: train from a copy of the scenes on this node's own disk."""

import logging
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from hogwild.cluster.launch import scratch_folder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


def scenes_to_stage(scenes: str) -> Path | None:
    """None where there is nothing to copy; a missing path is left for the scenes' reader to explain."""
    if not (source := Path(scenes)).exists():
        return None
    from hogwild_envs.scenes.pack import is_pack_file  # most runs need no HDF5

    if not source.is_dir() and not is_pack_file(source):  # such a file may name others beside it
        raise InputError(
            f"--stage-scenes copies a pack or a folder, and {source} is neither. Make a pack of it with "
            "`hogwild scenes import`, or leave out --stage-scenes."
        )
    return source


def staged(stack: ExitStack, scenes: str) -> str:
    """The path of a copy of `scenes`, which goes when `stack` closes."""
    if (source := scenes_to_stage(scenes)) is None:
        return scenes
    disk = os.environ.get("SLURM_TMPDIR") or tempfile.gettempdir()
    try:
        copy = stack.enter_context(scratch_folder(disk)) / source.name
        if source.is_dir():
            shutil.copytree(source, copy, ignore_dangling_symlinks=True)
        else:
            shutil.copyfile(source, copy)
    except OSError as error:
        raise InputError(
            f"{source} cannot be staged in {disk}: {error!s:.300}. Point TMPDIR at a disk with room, or "
            "leave out --stage-scenes."
        ) from None
    log.info("Staged the scenes at %s", copy)
    return str(copy)
