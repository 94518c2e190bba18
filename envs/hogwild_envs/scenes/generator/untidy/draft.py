"""A building on its way to being a scene, and the pieces that may come to stand in it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely

from hogwild_envs.scenes.generator.boxes import Point
from hogwild_envs.scenes.polygons import sides_of
from hogwild_envs.scenes.scene import Door, Floats, Room, Scene, SceneObject, Surface, Walls

Outline = list[Point]

# The navigation mesh rounds each obstacle with about this many vertices, besides one for each corner.
_ROUNDING_VERTICES = 8


class Piece(NamedTuple):
    """Something that stands on the floor. A table's `outline` is its top, and its `solids` are its legs."""

    outline: Outline
    solids: list[Outline]

    @classmethod
    def solid(cls, outline: Outline) -> "Piece":
        return cls(outline, [outline])

    @property
    def mesh_vertices(self) -> int:
        """About how many it adds to the navigation mesh, which sets the cost of a step."""
        return sum(_ROUNDING_VERTICES + len(solid) for solid in self.solids)


@dataclass(kw_only=True)
class Draft:
    rings: list[Floats]  # the outer one first, all with the floor on their left
    rooms: list[Room]
    doors: list[Door]
    surfaces: tuple[Surface, ...]  # the first is that of the walls
    ceiling_m: float
    objects: list[SceneObject] = field(default_factory=list)
    placed: list[Piece] = field(default_factory=list)  # known to be in nothing's way
    proposed: list[Piece] = field(default_factory=list)  # left out if they would cut the floor in two

    def floor(self) -> Any:
        return shapely.Polygon(self.rings[0], self.rings[1:])

    def scene(self, name: str) -> Scene:
        segments = sides_of(self.rings)
        return Scene(
            name=name,
            floor=tuple(self.rings),
            walls=Walls(
                segments=segments,
                heights_m=np.tile([0.0, self.ceiling_m], (len(segments), 1)),
                surfaces=np.zeros(len(segments), np.int32),
            ),
            rooms=tuple(self.rooms),
            doors=tuple(self.doors),
            objects=tuple(self.objects),
            surfaces=self.surfaces,
            ceiling_m=self.ceiling_m,
            source="generated",
        )


def polygons_of(outlines: list[Outline]) -> Any:
    points = np.reshape([point for outline in outlines for point in outline], (-1, 2))
    owners = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
    return shapely.polygons(shapely.linearrings(points, indices=owners))


def main_rings(floor: Any) -> list[Floats]:
    """The rings of the largest polygon, in an order that does not depend on the version of GEOS."""
    parts = shapely.get_parts(floor)
    rings = shapely.get_rings(shapely.normalize(parts[np.argmax(shapely.area(parts))]))
    points, ends = shapely.get_coordinates(rings), np.cumsum(shapely.get_num_coordinates(rings)).tolist()
    # Normal form has the floor on the right, and repeats the first point.
    return [points[end - 1 : start : -1].copy() for start, end in zip([0, *ends], ends, strict=False)]
