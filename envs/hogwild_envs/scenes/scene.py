"""The one description of a building, whatever its source.

The plan frame is right-handed and in metres: x and y span the floor, z is the height above it, and
angles run anticlockwise from +x. In Habitat's frame a plan point (x, y, z) is (x, z, -y).
"""

from dataclasses import dataclass, field

import numpy as np
import shapely
from numpy.typing import NDArray

from hogwild_envs.scenes.polygons import enclosed_by

Floats = NDArray[np.float64]
Colour = tuple[int, int, int]

NO_INDEX = -1


@dataclass(frozen=True, kw_only=True)
class Surface:
    """How a wall, floor or ceiling looks."""

    colour: Colour
    texture: str = "plain"


@dataclass(frozen=True, kw_only=True, eq=False)
class Walls:
    """Upright rectangles without thickness, solid from both sides.

    A thick wall is its faces. The wall above a door is one whose bottom is the door's top.
    """

    segments: Floats  # [N, 4]: x0, y0, x1, y1
    heights_m: Floats  # [N, 2]: bottom, top
    surfaces: NDArray[np.int32]  # [N]: index into Scene.surfaces, or NO_INDEX


@dataclass(frozen=True, kw_only=True, eq=False)
class Room:
    kind: str  # lower case with underscores: "living_room"
    outline: Floats  # [K, 2], not closed
    floor_surface: int = NO_INDEX


@dataclass(frozen=True, kw_only=True)
class Door:
    """An opening between two rooms. It only labels the gap; the walls decide what blocks."""

    segment: tuple[float, float, float, float]
    rooms: tuple[int, int]
    height_m: float


@dataclass(frozen=True, kw_only=True)
class SceneObject:
    """A labelled upright box. It blocks an agent whose body overlaps its heights."""

    category: str  # lower case with underscores: "dining_table"
    centre: tuple[float, float]
    size_m: tuple[float, float]  # along its own x and y; its front faces its own +y
    yaw_rad: float
    bottom_m: float
    top_m: float
    colour: Colour = (160, 160, 160)
    colour_name: str = ""
    room: int = NO_INDEX
    support: int = NO_INDEX  # the object that it stands on

    def footprint(self) -> Floats:
        """[4, 2] corners, anticlockwise."""
        cos, sin = np.cos(self.yaw_rad), np.sin(self.yaw_rad)
        corners = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]) * self.size_m
        return corners @ np.array([[cos, sin], [-sin, cos]]) + self.centre


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    """Free space of the source that is not part of the scene's floor."""

    area_m2: float
    cause: str  # to follow the area in a sentence: "lies outside the building"


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """One storey of a building. A source that lacks a part leaves it empty."""

    name: str
    # Rings of [K, 2] points, not closed, that do not cross. The floor is what lies inside an odd
    # number of them. Agents stay on it, but only walls and objects are seen.
    floor: tuple[Floats, ...]
    walls: Walls
    rooms: tuple[Room, ...] = ()
    doors: tuple[Door, ...] = ()
    objects: tuple[SceneObject, ...] = ()
    surfaces: tuple[Surface, ...] = ()
    ceiling_m: float = 2.5
    storey: int = 0
    source: str = ""  # the kind of source: "generated", "houseexpo", "ros", "procthor", "gazebo", "mesh"
    to_source: Floats = field(default_factory=lambda: np.eye(4))  # plan (x, y, z, 1) to the source's
    mesh: str | None = None  # the mesh file that it came from
    left_out: tuple[LeftOut, ...] = ()

    @property
    def origin(self) -> tuple[float, float, float]:
        """Where the plan's origin is in the source's frame, once that is turned to have z up.

        Its z is the height of this storey's floor.
        """
        x, y, z = np.linalg.solve(self.to_source[:3, :3], self.to_source[:3, 3]).tolist()
        return x, y, z

    def floor_shape(self) -> shapely.Geometry:
        return enclosed_by(self.floor)

    def floor_area_m2(self) -> float:
        return float(self.floor_shape().area)
