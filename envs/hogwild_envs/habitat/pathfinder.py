"""A scene's navmesh, asked in the plan's axes: x and y span the floor, and z is up."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.install import import_habitat, import_magnum
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.navmesh import MIN_ISLAND_RADIUS_M

Point = tuple[float, float, float]

# Our scenes are exact and flat, so they get finer cells than Habitat's 5 by 20 cm, and nothing to climb.
EXPORTED_NAVMESH = {"cell_size": 0.025, "cell_height": 0.05, "agent_max_climb": 0.05}
SNAP_HEIGHT_M = 0.5
# An agent's `triangle` says which layer of the navmesh it is on. Here that is its height, in micrometres.
LAYERS_PER_M = 1e6
_SAME_SIZE_M = 1e-4
_POINTS_TRIED = 100
_HAIR_M, _STANDOFF_M = 1e-4, 1e-3


def to_habitat(points: Any) -> np.ndarray:
    return np.asarray(points, np.float32)[..., [0, 2, 1]] * np.array([1, 1, -1], np.float32)


def from_habitat(vector: Any) -> Point:
    return float(vector[0]), -float(vector[2]), float(vector[1])


def position(agent: Any) -> Point:
    return float(agent["x"]), float(agent["y"]), int(agent["triangle"]) / LAYERS_PER_M


def set_position(agent: Any, point: Point) -> None:
    agent["x"], agent["y"], agent["triangle"] = point[0], point[1], round(point[2] * LAYERS_PER_M)


def fit_navmesh(simulator: Any, config: SimConfig, changes: Mapping[str, float]) -> bool:
    """Rebuild the navmesh, in memory, unless it suits this body. Returns whether it did."""
    loaded = simulator.pathfinder.nav_mesh_settings if simulator.pathfinder.is_loaded else None
    if loaded:
        misfit_m = max(abs(loaded.agent_radius - config.radius_m), abs(loaded.agent_height - config.height_m))
        if misfit_m < _SAME_SIZE_M:
            return False
    settings = import_habitat().NavMeshSettings()
    settings.agent_radius, settings.agent_height = config.radius_m, config.height_m
    settings.include_static_objects = True
    for name, value in changes.items():
        setattr(settings, name, value)
    if not (
        simulator.recompute_navmesh(simulator.pathfinder, settings) and simulator.pathfinder.navigable_area
    ):
        raise InputError(
            f"It has no floor for an agent of radius {config.radius_m} m and height {config.height_m} m. "
            "Check its scale and which way is up."
        )
    return True


class Pathfinder:
    """habitat-sim's own, in the plan's axes. It outlives its simulator."""

    def __init__(self, pathfinder: Any, *, sliding: bool) -> None:
        self.native, self._sliding = pathfinder, sliding
        self._vector = import_magnum().Vector3

    def step(self, point: Point, dx: float, dy: float) -> Point:
        x, y, z = point
        target = self._vector(x + dx, z, -y - dy)
        if self._sliding:
            return from_habitat(self.native.try_step(self._vector(x, z, -y), target))
        # On the very edge of the navmesh, habitat-sim 0.3.4 holds an agent fast even if it walks away, or
        # lets it slide, as rounding decides. So begin a hair ahead, and end a little short of any wall.
        hair = _HAIR_M / math.hypot(dx, dy)
        start = self._vector(x + hair * dx, z, -y - hair * dy)
        end_x, end_y, end_z = from_habitat(self.native.try_step_no_sliding(start, target))
        if math.hypot(end_x - x - dx, end_y - y - dy) < _HAIR_M:
            return end_x, end_y, end_z
        if (moved_m := math.hypot(end_x - x, end_y - y)) <= 2 * _STANDOFF_M:
            return point
        share = 1 - _STANDOFF_M / moved_m
        return x + share * (end_x - x), y + share * (end_y - y), end_z

    def snap(self, point: Point, reach_m: float) -> Point | None:
        """The nearest point of the navmesh, unless that is out of reach or on another storey."""
        near = from_habitat(self.native.snap_point(to_habitat(point)))
        is_near = math.dist(near[:2], point[:2]) <= reach_m and abs(near[2] - point[2]) <= SNAP_HEIGHT_M
        return near if is_near else None

    def random_point(self, seed: int) -> Point | None:
        """Anywhere on an island that is large enough for Habitat's episodes."""
        self.native.seed(seed)
        for _ in range(_POINTS_TRIED):
            vector = self.native.get_random_navigable_point()
            if self.native.island_radius(vector) >= MIN_ISLAND_RADIUS_M:
                return from_habitat(vector)
        return None

    def island_at(self, point: Point) -> int:
        return self.native.get_island(to_habitat(point))

    def triangles(self, island: int) -> Floats:
        """[N, 3, 3] corners of an island's triangles."""
        corners = [from_habitat(corner) for corner in self.native.build_navmesh_vertices(island)]
        return np.reshape(corners, (-1, 3, 3))


class Route:
    """Shortest paths to the nearest of some ends."""

    def __init__(self, pathfinder: Pathfinder, ends: Sequence[Point]) -> None:
        self.ends = np.array(ends)
        self._pathfinder = pathfinder.native
        self.forget()

    def forget(self) -> None:
        """A query prunes its search by what it found before, which a replay must not inherit."""
        self._query = import_habitat().MultiGoalShortestPath()
        self._query.requested_ends = to_habitat(self.ends)

    def distance_m(self, point: Point) -> float:
        """Infinite if no end can be reached."""
        self._query.requested_start = to_habitat(point)
        self._pathfinder.find_path(self._query)
        return self._query.geodesic_distance

    def corners(self, point: Point) -> Floats:
        """[K, 2], from the point to the nearest end."""
        self.distance_m(point)
        return np.array([from_habitat(corner)[:2] for corner in self._query.points]).reshape(-1, 2)
