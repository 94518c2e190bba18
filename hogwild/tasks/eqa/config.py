"""The settings, presets and spec of embodied question answering."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.navigation.config import NAVIGATION_OFFERS, NAVIGATION_PRESET
from hogwild_envs.config import SimConfig
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import setting
from hogwild_envs.tasks.eqa.config import EQA_SENSORS, EQA_SIM, MOST, QuestionsConfig


@dataclass(frozen=True, kw_only=True)
class CachedQuestionsConfig(QuestionsConfig):
    """The questions that are asked, and where they are kept."""

    data: Path | None = setting(
        None,
        "Where questions, the encoder and the answerer are kept once built; by default ~/.cache/hogwild/eqa.",
        resumable=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data:
            object.__setattr__(self, "data", absolute_path(self.data))


@dataclass(frozen=True, kw_only=True)
class EqaConfig(CachedQuestionsConfig):
    """Embodied question answering: its questions, its frozen networks and its navigators."""

    train_file: Path | None = setting(
        None,
        "Train on this question file, ours or the original's. Its houses must be in --scenes.",
        is_input=True,
    )
    eval_file: Path | None = setting(
        None, "Validate on this one. Its houses must be in --eval-scenes or --scenes.", is_input=True
    )
    data_json: Path | None = setting(
        None, "For the original's layout; by default, data.json beside the question file.", is_input=True
    )
    vocab_json: Path | None = setting(
        None, "For the original's layout; by default, vocab.json beside the question file.", is_input=True
    )
    encoder_steps: int = setting(8000, "Updates that pretrain the frame encoder.", ge=1, le=MOST)
    answerer_steps: int = setting(3000, "Updates that train the answerer.", ge=1, le=MOST)
    pooling: bool = setting(
        False,
        "Give the encoder the original's blocks, 5×5 with max-pooling, in place of strided ones.",
        shapes_weights=True,
    )
    dropout: float = setting(
        0.0, "Dropout after the navigators' projections of the frame and the question.", ge=0, le=0.95
    )
    max_controller_actions: int = setting(
        5, "The most times in a row that PACMAN takes an action without asking its planner.", ge=1, le=MOST
    )


EQA_SPEC = TaskSpec(
    build="hogwild.tasks.eqa.task:Eqa",
    unused_settings="hogwild.tasks.eqa.task:Eqa.unused_settings",
    offers=NAVIGATION_OFFERS | {Offer.GOAL, Offer.EXPERT, Offer.DEMONSTRATIONS},
    sections=(SimConfig, EqaConfig),
    also_reads=("imitation.max_actions", "imitation.overfit"),  # they trim the walks for any algorithm
    presets=(
        NAVIGATION_PRESET,
        preset(
            algo="imitation",
            model="lstm+q",
            sensors=EQA_SENSORS,
            eval_episodes=300,
            sim=EQA_SIM,
            network={"widths": (128,), "memory": 128, "channels": (24, 48, 32)},
        ),
        # For fine-tuning by reinforcement learning; imitation has its own.
        preset(steps=1_000_000, lr=2e-4, optimizer={"kind": "adam", "beta1": 0.9}),
    ),
)
