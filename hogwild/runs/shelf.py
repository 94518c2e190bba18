"""A run's checkpoints folder: latest.pt, best.pt and numbered ones."""

import logging
import re
from pathlib import Path

from hogwild.config import pretrained
from hogwild.runs.checkpoint import Checkpoint, DamagedCheckpoint, read_checkpoint
from hogwild.runs.folder import RunFolder
from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically

log = logging.getLogger("hogwild")


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest, self.best = folder / "latest.pt", folder / "best.pt"

    def numbered(self) -> list[Path]:
        """Oldest first."""
        return sorted(
            path for path in self.folder.glob("step-*.pt") if re.fullmatch(r"step-\d{12,}", path.stem)
        )

    def save(self, checkpoint: Checkpoint, *, numbered: bool, keep: int) -> None:
        """Old checkpoints go only once the new ones are safe on the disk."""
        content = checkpoint.to_bytes()
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.latest, content)
        if numbered and keep:
            write_atomically(self.folder / f"step-{checkpoint.env_steps:012d}.pt", content)
            reached = [path for path in self.numbered() if int(path.stem[5:]) <= checkpoint.env_steps]
            for path in reached[:-keep]:
                path.unlink(missing_ok=True)

    def save_best(self, checkpoint: Checkpoint) -> None:
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.best, checkpoint.to_bytes())

    def newest(self) -> tuple[Path, Checkpoint] | None:
        """latest.pt, or failing that the newest whole checkpoint; None if there are no files."""
        problems = []

        def first_whole(paths: list[Path]) -> list[tuple[Path, Checkpoint]]:
            for path in filter(Path.exists, paths):
                try:
                    return [(path, read_checkpoint(path))]
                except DamagedCheckpoint as error:
                    problems.append(str(error).removesuffix(" Use another checkpoint."))
            return []

        if found := first_whole([self.latest]):
            return found[0]
        if found := first_whole(self.numbered()[::-1]) + first_whole([self.best]):
            path, checkpoint = max(found, key=lambda entry: entry[1].env_steps)
            cause = " ".join(problems) or f"{self.latest} is missing."
            log.warning("%s Falling back to %s, from step %s.", cause, path.name, f"{checkpoint.env_steps:,}")
            return path, checkpoint
        if problems:
            raise InputError(
                f"No checkpoint in {self.folder} can be read. {' '.join(problems)} "
                "Restore one, or start a new run."
            )
        return None


def find_checkpoint(path: Path) -> tuple[Path, Checkpoint]:
    """Read a checkpoint file, the latest in a run folder or its checkpoints folder, or `pretrained`."""
    path = pretrained.FILE if pretrained.names_it(path) else path.expanduser()
    if not path.is_dir():
        return path, read_checkpoint(path)
    if found := Shelf(RunFolder(path).checkpoints).newest() or Shelf(path).newest():
        return found
    raise InputError(
        f"{path} holds no checkpoint. Give a run folder, or a .pt file from its checkpoints folder."
    )
