"""The settings of EQA's questions and body. This imports no compiler, so that flags are read quickly."""

from dataclasses import dataclass
from typing import Any

from hogwild_envs.settings import Section, setting

EQA_SENSORS = ("rgb",)
GROUNDED_SENSORS = ("rgb", "depth", "gps", "compass")
# Where the simulator's settings differ from their defaults.
EQA_SIM: dict[str, Any] = {"turn_deg": 15.0, "pitch_deg": -15.0, "max_steps": 100}
MOST = 10**9  # the upper limit of a count


@dataclass(frozen=True, kw_only=True)
class QuestionsConfig(Section):
    """The questions that are asked."""

    section = "eqa"

    houses: int = setting(2000, "Ask about only the first so many scenes.", ge=1, le=MOST)
    questions_per_house: int = setting(8, "The most questions about one house.", ge=1, le=MOST)
    min_occurrences: int = setting(
        4, "Drop a question that fewer houses than this can be asked.", ge=1, le=MOST
    )
    min_entropy: float = setting(
        0.5, "Drop a question whose answers' normalised entropy is below this.", ge=0, le=1
    )
