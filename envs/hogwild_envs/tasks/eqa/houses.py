"""The houses that some demonstrations are set in, and what a camera sees along their walks."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator import SPLIT_SIZES
from hogwild_envs.scenes.library import GENERATED_PREFIX, SceneLibrary, open_scenes
from hogwild_envs.scenes.scene import Floats, Scene
from hogwild_envs.sim.camera import Camera, Stage
from hogwild_envs.tasks.core.eyes import camera_settings

logger = logging.getLogger("hogwild_envs")


class Houses(SceneLibrary):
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


class Lens:
    """The agent's camera, at any poses in one house at a time."""

    def __init__(self, sim: SimConfig) -> None:
        settings = dataclasses.replace(camera_settings(sim), pitch_deg=sim.pitch_deg)
        self._camera = Camera(settings, slots=1)

    def film(self, stage: Stage, poses: Floats, *kinds: str) -> dict[str, np.ndarray]:
        """[N, H, W, C] images of each kind, from [N, 3] poses."""
        self._camera.stages[0] = stage
        images = self._camera.new_images(len(poses), kinds)
        self._camera.render(np.zeros(len(poses), np.int64), *poses.T, **images)
        return images
