"""One scene in habitat-sim: its navmesh, and a simulator that is kept only while frames are needed."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import shapely

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.install import CPU, import_magnum
from hogwild_envs.habitat.native_scenes import NativeScene
from hogwild_envs.habitat.pathfinder import EXPORTED_NAVMESH, SNAP_HEIGHT_M, Pathfinder, Point, fit_navmesh
from hogwild_envs.habitat.simulators import DEFAULT_DATASET, open_simulator
from hogwild_envs.habitat.stages import export_stage, labels_of, stage_for
from hogwild_envs.reading import MEGABYTE
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import NO_INDEX, Scene, Walls
from hogwild_envs.sim.level import STEP_OVER_M, outline

SIMULATOR_BYTES = 2 * MEGABYTE  # its shaders and frame buffers
BYTES_PER_FILE_BYTE = 4  # meshes and textures are unpacked, and kept twice
EPISODE_BYTES = 750
CLIMB_M = 0.2  # Habitat's agents step over this much


class Guard(Protocol):
    """Tells a supervisor which scene to blame for a native crash, and asks which it has ruled out."""

    def working_on(self, name: str) -> AbstractContextManager[None]: ...

    def is_quarantined(self, name: str) -> bool: ...


class _NoGuard:
    def working_on(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def is_quarantined(self, name: str) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class HabitatHost:
    """How a process runs habitat-sim."""

    device: int = CPU
    guard: Guard = field(default_factory=_NoGuard)
    episodes: Mapping[str, Sequence[Episode]] | None = None  # by scene: to draw from, in place of new ones
    exported_navmesh: Mapping[str, float] = field(default_factory=lambda: EXPORTED_NAVMESH)


class HabitatScene:
    """A scene that is open in habitat-sim.

    A *rig* is a list of sensors that render together. Each is mounted on one of habitat-sim's agents, which
    `look` puts wherever a frame is wanted.
    """

    _simulator: Any  # None once released

    def __init__(
        self,
        scene: Scene,
        config: SimConfig,
        rigs: Callable[[], list[list[Any]]],
        host: HabitatHost,
        episodes: Sequence[Episode] = (),
    ) -> None:
        self.scene, self.is_native = scene, isinstance(scene, NativeScene)
        self.step_over_m = CLIMB_M if self.is_native else STEP_OVER_M
        self._rigs, self._host, self._label = rigs, host, f"scene {scene.name}"
        self._agent_nodes: list[Any] = []
        self.episodes = episodes  # to draw from; they leave the worker's window with the scene
        if host.guard.is_quarantined(self._label):
            raise InputError("It keeps crashing habitat-sim. Mend it, or remove it.")
        self._open()
        with self.guarded():
            changes = {} if self.is_native else host.exported_navmesh
            self.is_rebuilt = fit_navmesh(self._simulator, config, changes)
        self.pathfinder = Pathfinder(self._simulator.pathfinder, sliding=config.sliding)
        if not self._agent_nodes:
            self.release()

    @property
    def nbytes(self) -> int:
        return self._simulator_bytes + EPISODE_BYTES * len(self.episodes)

    def guarded(self) -> AbstractContextManager[None]:
        return self._host.guard.working_on(self._label)

    def look(self, rig: int, point: Point, eye_m: float, heading_rad: float, pitch_rad: float = 0.0) -> Any:
        """The rig's frames by name, from `eye_m` above a point of the navmesh. The next look reuses them."""
        if self._simulator is None:
            self._open()
        magnum, node = import_magnum(), self._agent_nodes[rig]
        x, y, floor_m = point
        # A navmesh floats up to a cell above the floor. Ours is known to be at 0.
        node.translation = magnum.Vector3(x, eye_m + floor_m * self.is_native, -y)
        yaw, pitch = heading_rad / 2 - math.pi / 4, pitch_rad / 2
        cos, sin, cos_pitch, sin_pitch = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        axis = magnum.Vector3(cos * sin_pitch, sin * cos_pitch, -sin * sin_pitch)
        node.rotation = magnum.Quaternion(axis, cos * cos_pitch)
        return self.render(rig)

    def render(self, rig: int) -> Any:
        """From where the rig last looked."""
        with self.guarded():
            return self._simulator.get_sensor_observations(rig)

    def plan(self, point: Point, radius_m: float) -> Scene:
        """For a native scene, the navmesh around a point and on its storey, grown by the body's radius."""
        if not self.is_native:
            return self.scene
        triangles = self.pathfinder.triangles(self.pathfinder.island_at(point))
        storey = triangles[np.abs(triangles[..., 2] - point[2]).min(axis=1) <= SNAP_HEIGHT_M]
        shape = shapely.union_all(shapely.buffer(shapely.polygons(storey[..., :2]), radius_m, quad_segs=2))
        rings = tuple(np.array(ring.coords)[:-1] for ring in shapely.get_rings(shapely.get_parts(shape)))
        segments = np.concatenate([outline(ring) for ring in rings])
        heights_m = np.tile([0.0, self.scene.ceiling_m], (len(segments), 1))
        walls = Walls(
            segments=segments, heights_m=heights_m, surfaces=np.full(len(segments), NO_INDEX, np.int32)
        )
        return Scene(name=self.scene.name, floor=rings, walls=walls)

    def release(self) -> None:
        """Free all but the navmesh."""
        self._agent_nodes, self._simulator = [], None
        self._close()

    def _open(self) -> None:
        rigs = self._rigs()
        names = {spec.uuid for rig in rigs for spec in rig}
        dataset = self.scene.dataset if isinstance(self.scene, NativeScene) else DEFAULT_DATASET
        with self._stage(names) as (handle, labels):
            simulator = open_simulator(
                handle,
                rigs or [[]],
                dataset=dataset,
                device=self._host.device,
                image_lighting="rgb" in names and dataset != DEFAULT_DATASET,  # as its makers lit it
                while_loading=self.guarded,
            )
            self._close = weakref.finalize(self, simulator.close)
            self._simulator_bytes = SIMULATOR_BYTES + BYTES_PER_FILE_BYTE * _stage_bytes(simulator)
        self.labels = labels_of(simulator) if labels is None and "semantic" in names else labels
        self._simulator = simulator
        self._agent_nodes = [simulator.get_agent(rig).scene_node for rig in range(len(rigs))]

    @contextmanager
    def _stage(self, sensors: set[str]) -> Iterator[tuple[str, np.ndarray | None]]:
        with tempfile.TemporaryDirectory(prefix="hogwild-") as folder:
            if isinstance(self.scene, NativeScene):
                yield stage_for(self.scene, Path(folder)), None
            else:
                yield export_stage(self.scene, Path(folder), sensors)


def _stage_bytes(simulator: Any) -> int:
    path = Path(simulator.get_stage_initialization_template().render_asset_fullpath)
    return path.stat().st_size if path.is_file() else 0
