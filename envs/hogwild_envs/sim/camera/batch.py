"""Cameras for a batch of agents."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.bundle import Bundle, Table
from hogwild_envs.sim.camera.exposure import expose
from hogwild_envs.sim.camera.film import Film, new_film
from hogwild_envs.sim.camera.settings import CameraSettings
from hogwild_envs.sim.camera.stage import Stage, build_stage

# The channels and type of each kind of image.
IMAGES: dict[str, tuple[int, type]] = {
    "depth": (1, np.float32),
    "rgb": (3, np.uint8),
    "semantic": (2, np.int16),
}


@dataclass(frozen=True, eq=False)
class _Studio(Bundle):
    film: Film
    stages: Table[Stage]


class Camera:
    """Draws agents' views of the stages in its slots. It serves one thread at a time."""

    def __init__(self, settings: CameraSettings, slots: int) -> None:
        self.settings = settings
        self.stages: Table[Stage] = Table(slots)
        self._studio = _Studio(new_film(settings), self.stages)
        self._unwanted = self.new_images(0)

    def new_images(self, count: int, kinds: Iterable[str] = IMAGES) -> dict[str, NDArray[Any]]:
        size = (count, self.settings.height, self.settings.width)
        return {kind: np.zeros((*size, IMAGES[kind][0]), IMAGES[kind][1]) for kind in kinds}

    def render(
        self,
        slots: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        heading_rad: ArrayLike,
        pitch_rad: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        *,
        depth: NDArray[np.float32] | None = None,
        rgb: NDArray[np.uint8] | None = None,
        semantic: NDArray[np.int16] | None = None,
    ) -> None:
        """Draw `rows`, or else all, of the images given. Slots and poses are [B], images [B, H, W, C].

        `pitch_rad` is added to the settings' pitch.
        """
        slots = np.array(slots, np.int64)
        count = len(slots)
        rows = np.arange(count) if rows is None else np.array(rows, np.int64)
        poses = np.empty((count, 4))
        poses[:, 0], poses[:, 1], poses[:, 2] = x, y, heading_rad
        poses[:, 3] = 0 if pitch_rad is None else pitch_rad
        # The kernel checks nothing.
        for slot in set(slots[rows].tolist()):
            if slot < 0:
                raise IndexError(f"there is no slot {slot}")
            self.stages[slot]  # raises if it is empty
        images = self._checked("depth", depth, count), self._checked("rgb", rgb, count)
        expose(self._studio, rows, slots, poses, *images, self._checked("semantic", semantic, count))

    def _checked(self, kind: str, images: NDArray[Any] | None, count: int) -> NDArray[Any]:
        unwanted = self._unwanted[kind]
        if images is None:
            return unwanted
        shape, flags = (count, *unwanted.shape[1:]), images.flags
        if (
            images.shape != shape
            or images.dtype != unwanted.dtype
            or not (flags.c_contiguous and flags.writeable)
        ):
            raise ValueError(
                f"{kind} has to be a contiguous, writable {unwanted.dtype} array of shape {shape}"
            )
        return images


def render_view(
    scene: Scene, settings: CameraSettings, x: float, y: float, heading_rad: float, pitch_rad: float = 0.0
) -> dict[str, NDArray[Any]]:
    """The depth, rgb and semantic images [H, W, C] from one pose."""
    camera = Camera(settings, slots=1)
    camera.stages[0] = build_stage(scene)
    images = camera.new_images(1)
    camera.render([0], x, y, heading_rad, pitch_rad, **images)
    return {kind: image[0] for kind, image in images.items()}
