"""The folder of a run that is going on. Someone may rename or delete it, and give its name to another run."""

import logging
import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.errors import RunError
from hogwild.runs.claim import Claim, claimed
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


class HeldFolder:
    """Ask `pinned` before each write, and `locate` for a path to show."""

    def __init__(self, folder: RunFolder, claim: Claim, config: TrainConfig, stack: ExitStack) -> None:
        self.first = self._folder = folder
        self._claim, self._config, self._stack = claim, config, stack
        self.fate: str | None = None  # "moved", "emptied" or "deleted"
        self._has_begun = False
        self._pin()

    def begin(self, earlier: Mapping[str, Any] | None) -> RunFolder:
        folder = self.locate()
        folder.begin(self._config, earlier)
        self._has_begun = True
        return folder

    def pinned(self) -> RunFolder:
        """By a path that cannot come to mean another folder, however long this process is held up."""
        self.locate()
        return self._pinned

    def locate(self) -> RunFolder:
        """Where the folder is now. In place of one that has been deleted, this makes another."""
        if self._claim.is_in(folder := self._folder):
            if not self._has_begun or folder.config.exists() or folder.checkpoints.exists():
                return folder
            self.fate = "emptied"
            with suppress(InputError):  # the save that follows says what is wrong
                folder.begin(self._config)
            self._pin()
        elif moved := self._claim.folder():
            self._folder, self.fate = moved, self.fate or "moved"
        else:
            self._folder, self.fate = self._new_folder(), "deleted"
            self._pin()
        log.warning(
            "%s has been %s, so the run stops, and saves in %s", self.first.path, self.fate, self._folder.path
        )
        return self._folder

    def _pin(self) -> None:
        descriptor = os.open(self._folder.path, os.O_PATH)
        self._stack.callback(os.close, descriptor)
        self._pinned = RunFolder(Path(f"/proc/self/fd/{descriptor}"))

    def _new_folder(self) -> RunFolder:
        prefix = f"{self.first.path.name[:100]}-rescued-{time.strftime('%Y%m%d-%H%M%S')}-"
        for parent in (self.first.path.parent, Path(tempfile.gettempdir())):
            with suppress(OSError, InputError):
                parent.mkdir(parents=True, exist_ok=True)
                folder = RunFolder(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
                claim = self._stack.enter_context(claimed(folder))
                folder.begin(self._config)
                self._claim = claim
                return folder
        raise RunError(f"{self.first.path} has been deleted, and no other folder could be made for the run.")
