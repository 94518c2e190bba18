"""The settings, presets and spec of embodied question answering."""

from dataclasses import dataclass
from pathlib import Path

from hogwild.specs import Offer, TaskSpec, preset
from hogwild.tasks.navigation.config import NAVIGATION_OFFERS, NAVIGATION_PRESET
from hogwild_envs.config import SimConfig
from hogwild_envs.files import absolute_path
from hogwild_envs.settings import Condition, setting, when
from hogwild_envs.tasks.eqa.config import EQA_SENSORS, EQA_SIM, GROUNDED_SENSORS, MOST, QuestionsConfig

GROUNDED = "grounded"
ENCODER_CHANNELS = (24, 48, 32)
_GROUNDED = when("model", GROUNDED)
_ORIGINAL = Condition(lambda settings: settings["model"] != GROUNDED, "one of the original's six --model")
_ORIGINAL_ANSWERER = Condition(
    lambda settings: _ORIGINAL.holds(settings) or settings["eqa.answer_baselines"],
    f"{_ORIGINAL.wording}, or --eqa.answer-baselines",
)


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
    segmenter_steps: int = setting(
        12_000, "Updates that pretrain the segmenter.", ge=1, le=MOST, needs=_GROUNDED
    )
    own_map: bool = setting(
        True,
        "Show the navigator its own map, and where it saw the target.",
        shapes_weights=True,
        needs=_GROUNDED,
    )
    answer_reward: float = setting(
        4.0,
        "The reward for raising the chance of the right answer from 0 to 1.",
        ge=0,
        le=1e6,
        needs=_GROUNDED,
    )
    answer_baselines: bool = setting(
        False,
        "Build the original navigators' answerer, to score a scripted --policy's accuracy too.",
        needs=Condition(_GROUNDED.holds, "--policy, or --model grounded"),
    )
    encoder_steps: int = setting(
        8000, "Updates that pretrain the frame encoder.", ge=1, le=MOST, needs=_ORIGINAL_ANSWERER
    )
    answerer_steps: int = setting(
        3000,
        "Updates that train the original answerer, and the guess from the question alone.",
        ge=1,
        le=MOST,
    )
    pooling: bool = setting(
        False,
        "Give the encoder the original's blocks, 5×5 with max-pooling, in place of strided ones.",
        shapes_weights=True,
        needs=_ORIGINAL_ANSWERER,
    )
    dropout: float = setting(
        0.0,
        "Dropout after the navigators' projections of the frame and the question.",
        ge=0,
        le=0.95,
        needs=_ORIGINAL,
    )
    max_controller_actions: int = setting(
        5,
        "The most times in a row that PACMAN takes an action without asking its planner.",
        ge=1,
        le=MOST,
        needs=_ORIGINAL,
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
            model=GROUNDED,
            eval_episodes=300,
            sim=EQA_SIM,
            network={"widths": (128,), "memory": 128, "channels": ENCODER_CHANNELS},
        ),
        preset(when("algo", "imitation"), model="lstm+q"),
        preset(_GROUNDED, algo="ppo", sensors=GROUNDED_SENSORS, steps=4_000_000, lr=2e-3, cache_mb=256.0),
        preset(_ORIGINAL, algo="imitation", sensors=EQA_SENSORS),
        # For fine-tuning those by reinforcement learning; imitation has its own.
        preset(_ORIGINAL, steps=1_000_000, lr=2e-4, optimizer={"kind": "adam", "beta1": 0.9}),
    ),
)
