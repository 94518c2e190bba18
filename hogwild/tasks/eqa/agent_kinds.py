"""How the task differs for the original navigators, which only walk, and for the grounded agent."""

from typing import Any

from hogwild.algorithms.common.environments import FrontEnd
from hogwild.config.run import TrainConfig
from hogwild.tasks.eqa.config import GROUNDED, EqaConfig
from hogwild.tasks.eqa.grounded.learning import GroundedTraining
from hogwild.tasks.eqa.navigators import NAVIGATORS
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError, either
from hogwild_envs.tasks.eqa.config import EQA_SENSORS, GROUNDED_SENSORS
from hogwild_envs.tasks.eqa.rules import TrainingWalks

# The grounded agent has to search, and would learn a house's few walks by heart in a long visit.
SEARCH_SPAWNS, VISIT_STEPS = (100, 100), 500
LED_SHARE = 0.4  # of the steps that it has in scoring: so many more, since the expert leads at first


class Navigators:
    """The original's six, and a user's own model."""

    sensors: tuple[str, ...] = EQA_SENSORS
    greedy = True
    answers_itself = False
    spawns = TrainingWalks.spawns
    front_end: FrontEnd | None = None

    def __init__(self, config: TrainConfig) -> None:
        if set(config.sensors or ()) != set(self.sensors):
            seen = ", ".join(self.sensors)
            raise InputError(f"--model {config.model} sees {seen} and nothing else; leave out --sensors.")
        self.env_setup: dict[str, Any] = {}

    def batch_size(self, usual: int) -> int:
        return min(usual, 32)


class Grounded(Navigators):
    sensors = GROUNDED_SENSORS
    greedy = False  # it has learned by sampling, and would get stuck
    answers_itself = True
    spawns = SEARCH_SPAWNS

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        if config.algo not in ("a3c", "ppo"):
            raise InputError(
                f"--model {GROUNDED} learns by --algo a3c or ppo. "
                f"For {config.algo}, choose --model {either(NAVIGATORS)}."
            )
        if config.losses:
            raise InputError(f"--model {GROUNDED} takes no --losses; leave them out.")
        self.front_end = GroundedTraining(config.get(EqaConfig).answer_reward)
        max_steps = round((1 + LED_SHARE) * config.get(SimConfig).max_steps)
        self.env_setup = {"visit_steps": VISIT_STEPS, "max_steps": max_steps}

    def batch_size(self, usual: int) -> int:
        return usual


def kind_of(config: TrainConfig) -> Navigators:
    return (Grounded if config.model == GROUNDED else Navigators)(config)
