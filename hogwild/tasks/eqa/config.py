"""The settings of `--task eqa`."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.config.typed import conform
from hogwild_envs.errors import check_range
from hogwild_envs.files import absolute_path

FILE_SETTINGS = ("train_file", "eval_file", "data_json", "vocab_json")


@dataclass(frozen=True, kw_only=True)
class QuestionsConfig:
    """The questions that are asked."""

    data: Path | None = None
    """Where questions, the encoder and the answerer are kept once built; by default ~/.cache/hogwild/eqa."""
    houses: int | None = None
    """Ask about only the first so many scenes."""
    questions_per_house: int | None = None
    min_occurrences: int | None = None
    """Drop a question that fewer houses than this can be asked."""
    min_entropy: float | None = None
    """Drop a question whose answers' normalised entropy is below this."""

    def __post_init__(self) -> None:
        conform(self, "eqa.")
        if self.data:
            object.__setattr__(self, "data", absolute_path(self.data))
        for name in ("houses", "questions_per_house", "min_occurrences"):
            check_range(f"eqa.{name}", getattr(self, name), 1, 10**9)
        check_range("eqa.min_entropy", self.min_entropy, 0, 1)


@dataclass(frozen=True, kw_only=True)
class EqaConfig(QuestionsConfig):
    """Embodied question answering: its questions, its frozen networks and its navigators."""

    train_file: Path | None = None
    """Train on this question file, ours or the original's. Its houses must be in --scenes."""
    eval_file: Path | None = None
    """Validate on this one. Its houses must be in --eval-scenes or --scenes."""
    data_json: Path | None = None
    """For the original's layout; by default, data.json beside the question file."""
    vocab_json: Path | None = None
    """For the original's layout; by default, vocab.json beside the question file."""
    encoder_steps: int | None = None
    """Updates that pretrain the frame encoder."""
    answerer_steps: int | None = None
    """Updates that train the answerer."""
    pooling: bool | None = None
    """Give the encoder the original's blocks, 5×5 with max-pooling, in place of strided ones."""
    dropout: float | None = None
    """After the navigators' projections of the frame and the question."""
    max_controller_actions: int | None = None
    """The most times in a row that PACMAN takes an action without asking its planner."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in FILE_SETTINGS:
            if path := getattr(self, name):
                object.__setattr__(self, name, absolute_path(path))
        for name in ("encoder_steps", "answerer_steps", "max_controller_actions"):
            check_range(f"eqa.{name}", getattr(self, name), 1, 10**9)
        check_range("eqa.dropout", self.dropout, 0, 0.95)
