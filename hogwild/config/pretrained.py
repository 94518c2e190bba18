"""The word `pretrained`, which names the PointNav policy that comes with the package."""

from pathlib import Path

from hogwild_envs.files import absolute_path

NAME = "pretrained"
FILE = Path(__file__).resolve().parents[1] / "policies" / "pointnav.pt"


def names_it(checkpoint: Path) -> bool:
    """A user's own file or folder of that name comes first."""
    return checkpoint == Path(NAME) and not checkpoint.exists()


def anchored_checkpoint(checkpoint: Path) -> Path:
    """The word is kept, so that a run resumes wherever the package is installed."""
    return checkpoint if names_it(checkpoint) else absolute_path(checkpoint)
