"""EQA's rules: PointNav's, to a place with the target in view, with the question in place of the goal."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.bundle import Flags
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.sensors import BUMPER, CameraSensor, Sensor
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.rules import InvalidEpisode, Rules
from hogwild_envs.tasks.eqa.config import EQA_SENSORS, EQA_SIM
from hogwild_envs.tasks.eqa.demonstrations import Demonstration
from hogwild_envs.tasks.eqa.questions import QUESTION_BYTES, as_bytes
from hogwild_envs.tasks.pointnav.rules import GoalSensor, PointNavRules

EQA_CONFIG = SimConfig().changed(**EQA_SIM)
DRAWS_TRIED = 20
OBJECT_BYTES = 600  # about what a SceneObject takes


@dataclass(frozen=True, eq=False)
class EqaEpisode:
    """A demonstration's question, for an agent that takes over `remaining` actions before its end."""

    demo: Demonstration
    remaining: int
    geodesic_m: float | None = None  # known only once it is played

    @property
    def episode_id(self) -> str:
        return f"{self.demo.episode_id}-{self.remaining}"

    @property
    def scene(self) -> str:
        return self.demo.scene

    @property
    def problem(self) -> str:
        return f"path shorter than {self.remaining} actions" if self.remaining > len(self.demo) else ""

    @property
    def start(self) -> Floats:
        return self.demo.poses[-self.remaining, :2]

    @property
    def heading_rad(self) -> float:
        return self.demo.poses[-self.remaining, 2]


@dataclass(frozen=True)
class TrainingWalks:
    """The demonstrations that training episodes are drawn from, by house."""

    by_scene: dict[str, list[Demonstration]]
    spawns: tuple[int, int] = (1, 60)  # the fewest and the most actions from the end, if it has so many

    @classmethod
    def of(cls, demonstrations: Iterable[Demonstration], spawns: tuple[int, int]) -> "TrainingWalks":
        by_scene = defaultdict(list)
        for demo in demonstrations:
            by_scene[demo.scene].append(demo)
        return cls(dict(by_scene), spawns)


@dataclass(frozen=True)
class _KeptScene:
    """Scoring and videos need a scene's rooms and objects, which its level lacks."""

    scene: Scene

    @property
    def nbytes(self) -> int:
        return self.scene.walls.segments.nbytes + OBJECT_BYTES * len(self.scene.objects)


class QuestionSensor(Sensor):
    """The question's text, which the task writes."""

    name = "question"

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 255, (QUESTION_BYTES,), np.uint8)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": "The question in UTF-8, padded with zeros."}


class EqaRules(PointNavRules):
    name = "EQA"
    takes_any_body = False
    default_sensors = EQA_SENSORS
    default_config = EQA_CONFIG
    default_settings = TrainingWalks({})
    # The encoder learns from depth images too.
    settings_read = (*PointNavRules.settings_read, *CameraSensor.settings, "min_depth_m", "max_depth_m")

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self.targets = np.zeros((size, 2))  # where the expert looks before it stops
        self.answers, self.remaining = [""] * size, np.zeros(size, np.int64)

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        return [*super().task_sensors(chosen, config, settings), QuestionSensor()]

    @classmethod
    def withheld(cls, settings: Any) -> tuple[str, ...]:
        return GoalSensor.name, BUMPER.name

    def task_data(self, scene: Scene, level: Level) -> _KeptScene:
        return _KeptScene(scene)

    def scene_of(self, row: int) -> Scene:
        prepared = self.scenes[self.batch.agents[row]["slot"]]
        assert prepared
        return prepared.task_data.scene

    def draw(self, row: int) -> bool:
        agent, choices = self.batch.agents[row], self.settings.by_scene.get(self.scene_of(row).name, ())
        for _ in range(DRAWS_TRIED * bool(choices)):
            demo = choices[int(uniform(agent) * len(choices))]
            fewest, most = (min(actions, len(demo)) for actions in self.settings.spawns)
            episode = EqaEpisode(demo, fewest + int(uniform(agent) * (most - fewest + 1)))
            try:
                self.set_start(row, episode)
                self.set_goal(row, episode)
            except InvalidEpisode:
                continue
            return True
        return False

    def restart(self, rows: Flags) -> None:
        Rules.restart(self, rows)

    def set_goal(self, row: int, episode: EqaEpisode) -> None:  # type: ignore[override]
        demo = episode.demo
        self.aim(row, demo.poses[-1, :2], demo.target_box.mean(0)[:2])
        self.answers[row], self.remaining[row] = demo.answer, episode.remaining
        self.observation[QuestionSensor.name][row] = as_bytes([demo.question])[0]

    def aim(self, row: int, goal: Floats, target: Floats) -> float:
        """Set the row's goal, and return its distance. May raise InvalidEpisode."""
        super().set_goal(row, dataclasses.replace(_ANYWHERE, goal=(goal[0], goal[1])))
        self.targets[row] = target
        return float(self.batch.agents[row]["distance_m"])


_ANYWHERE = Episode("", "", (0.0, 0.0), 0.0, (0.0, 0.0), math.nan)


class EqaVectorEnv(NavigationVectorEnv):
    """Starts part of the way along one of the `TrainingWalks` in `settings`, with PointNav's reward."""

    rules = EqaRules
