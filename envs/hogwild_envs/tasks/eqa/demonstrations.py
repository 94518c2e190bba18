"""A question with the expert's walk to its answer, sets of them, and the houses that they are set in."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import SPLIT_SIZES
from hogwild_envs.scenes.library import GENERATED_PREFIX, SceneLibrary, open_scenes
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.settings import flag
from hogwild_envs.sim.body import ACTIONS, STOP
from hogwild_envs.sim.camera import Camera, Stage
from hogwild_envs.sim.sensors import camera_settings
from hogwild_envs.tasks.eqa.questions import Vocabulary

logger = logging.getLogger("hogwild_envs")

FRAMES = 5  # the newest of a walk, which the answerer and the reactive navigators see
SIZE_TOLERANCE = 0.02  # of a step or a turn


@dataclass(frozen=True, kw_only=True, eq=False)
class Demonstration:
    """In the plan frame, with Habitat's actions. The last pose is the goal, and has the target in view."""

    episode_id: int
    scene: str
    question: str
    answer: str
    target_box: Floats  # [2, 3]: the least and the greatest x, y and z
    room_box: Floats  # the same, of the target's room
    actions: NDArray[np.int64]  # [n], ending with stop
    poses: Floats  # [n, 3]: x, y and heading before each action

    def __len__(self) -> int:
        return len(self.actions)

    def __post_init__(self) -> None:
        actions = self.actions
        if (
            not len(actions)
            or actions[-1] != STOP
            or not ((actions[:-1] > STOP) & (actions[:-1] < ACTIONS)).all()
        ):
            raise ValueError(f"the actions of episode {self.episode_id} are not moves followed by one stop")
        if self.poses.shape != (len(actions), 3):
            raise ValueError(
                f"episode {self.episode_id} has {len(actions)} actions and {len(self.poses)} poses"
            )
        if not all(np.isfinite(part).all() for part in (self.poses, self.target_box, self.room_box)):
            raise ValueError(f"a pose or a box of episode {self.episode_id} is not a finite number")

    def ending(self, actions: int) -> "Demonstration":
        return replace(self, actions=self.actions[-actions:], poses=self.poses[-actions:])


@dataclass(frozen=True, kw_only=True, eq=False)
class QuestionSplit:
    """The demonstrations of some houses. A size is NaN if none of them shows it."""

    demonstrations: Sequence[Demonstration]
    vocabulary: Vocabulary
    forward_m: float
    turn_deg: float

    def check_moves(self, sim: SimConfig) -> None:
        """A policy that imitates one size of step is lost with another."""
        sizes = {"forward_m": (sim.forward_m, self.forward_m), "turn_deg": (sim.turn_deg, self.turn_deg)}
        for name, (ours, theirs) in sizes.items():
            if not math.isnan(theirs) and not math.isclose(ours, theirs, rel_tol=SIZE_TOLERANCE):
                cure = f"{flag(f'sim.{name}')} {theirs:.3g}"
                raise InputError(f"its walks have {name} {theirs:.3g}, not {ours:g}. Pass {cure}.")


def vocabulary_of(demonstrations: Sequence[Demonstration]) -> Vocabulary:
    return Vocabulary.of((demo.question for demo in demonstrations), (demo.answer for demo in demonstrations))


def spread_over_houses(demonstrations: Sequence[Demonstration], count: int) -> list[Demonstration]:
    """Up to `count` of them: each house's first, then each house's second, and so on. Sorted by house."""
    seen, ranks = Counter[str](), []
    for demo in demonstrations:
        ranks.append(seen[demo.scene])
        seen[demo.scene] += 1
    chosen = np.argsort(ranks, kind="stable")[:count]
    return sorted((demonstrations[index] for index in chosen), key=lambda demo: demo.scene)


def last_frames(count: int) -> np.ndarray:
    """Indices of the last FRAMES of so many. The first stands in for any that are missing."""
    return np.arange(count - FRAMES, count).clip(0)


class HouseLibrary(SceneLibrary):
    """Each name's scene in the first of `sources` that has it. A generated house is found in any split."""

    def __init__(self, names: Iterable[str], sources: Sequence[str | None]) -> None:
        files = [source for source in sources if source and not source.startswith(GENERATED_PREFIX)]
        generated = [GENERATED_PREFIX + split for split in SPLIT_SIZES]
        libraries = [open_scenes(source) for source in dict.fromkeys([*files, *generated])]
        self._found: list[tuple[SceneLibrary, int]] = []
        missing = []
        for name in dict.fromkeys(names):
            places = [(library, index) for library in libraries if (index := library.index(name)) is not None]
            self._found += places[:1]
            missing += [name] * (not places)
        where = " or ".join(dict.fromkeys(files)) or "the generated houses"
        if not self._found:
            raise InputError(
                f"The questions are set in houses such as {missing[0]!r}, and none of them is in {where}. "
                "Point --scenes at them."
            )
        if missing:
            logger.warning(
                "Leaving out %d houses that are not in %s, such as %r", len(missing), where, missing[0]
            )

    def __len__(self) -> int:
        return len(self._found)

    def name(self, index: int) -> str:
        library, place = self._found[index]
        return library.name(place)

    def load(self, index: int) -> Scene:
        library, place = self._found[index]
        return library.load(place)

    def named(self, name: str) -> Scene:
        index = self.index(name)
        assert index is not None, name
        return self.load(index)


class PoseCamera:
    """The agent's camera, at any poses in one house at a time."""

    def __init__(self, sim: SimConfig) -> None:
        settings = dataclasses.replace(camera_settings(sim), pitch_deg=sim.pitch_deg)
        self._camera = Camera(settings, slots=1)

    def render(self, stage: Stage, poses: Floats, *kinds: str) -> dict[str, np.ndarray]:
        """[N, H, W, C] images of each kind, from [N, 3] poses."""
        self._camera.stages[0] = stage
        images = self._camera.new_images(len(poses), kinds)
        self._camera.render(np.zeros(len(poses), np.int64), *poses.T, **images)
        return images
