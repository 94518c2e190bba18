"""Collision shapes in the world's frame: the heights that each spans, and the footprint of upright ones."""

import math
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.gazebo.document import parse_numbers, read_numbers, read_sizes
from hogwild_envs.scenes.scene import Floats

CIRCLE_TOLERANCE_M = 0.003
MAX_TILT_RAD = 0.005  # quarter turns are written as 1.57, 3.14 and 4.71

_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
# Outlines are rounded, so that boxes which abut share a side. A skin keeps circles inside theirs even so.
_DECIMALS = 7
_SKIN_M = 1e-6


@dataclass(frozen=True)
class Rectangle:
    centre: complex
    size_m: tuple[float, float]
    yaw_rad: float
    sides = 4

    @property
    def width_m(self) -> float:
        return min(self.size_m)

    def outline(self) -> Floats:
        corners = _SQUARE.real * max(self.size_m[0], _SKIN_M) + 1j * _SQUARE.imag * max(
            self.size_m[1], _SKIN_M
        )
        return _points(self.centre + corners * np.exp(1j * self.yaw_rad))

    def rectangles(self) -> list["Rectangle"]:
        return [self]


@dataclass(frozen=True)
class Circle:
    """It stands for the regular polygon around it that has the fewest sides within the tolerance."""

    centre: complex
    radius_m: float

    @property
    def width_m(self) -> float:
        return 2 * self.radius_m

    @property
    def sides(self) -> int:
        inner_m, outer_m = self.radius_m + _SKIN_M, self.radius_m + CIRCLE_TOLERANCE_M
        half_angle_rad = math.acos(min(inner_m / outer_m, 1 - 1e-15))
        return max(math.ceil(math.pi / half_angle_rad), 3)

    def outline(self) -> Floats:
        # A side faces +x, so that gaps along the axes tend to keep their true width.
        half_angle_rad = math.pi / self.sides
        corners = np.exp(1j * half_angle_rad * np.arange(1, 2 * self.sides, 2))
        return _points(self.centre + corners * (self.radius_m + _SKIN_M) / math.cos(half_angle_rad))

    def rectangles(self) -> list[Rectangle]:
        """One from each side to the centre. Together they fill the polygon."""
        size_m = self.radius_m, 2 * self.radius_m * math.tan(math.pi / self.sides)
        yaws_rad = np.linspace(0, 2 * math.pi, self.sides, endpoint=False).tolist()
        return [
            Rectangle(self.centre + np.exp(1j * yaw) * self.radius_m / 2, size_m, yaw) for yaw in yaws_rad
        ]


@dataclass(frozen=True)
class Solid:
    """An upright box or cylinder that stays where it is."""

    footprint: Rectangle | Circle
    bottom_m: float
    top_m: float


@dataclass(frozen=True)
class Ground:
    """A level plane, which has no edge."""

    top_m: float


@dataclass(frozen=True)
class Unsupported:
    """Anything else. It may be at any height, unless more is known."""

    cause: str  # a clause that names it: "model 'tree' has a <mesh>"
    bottom_m: float = -math.inf
    top_m: float = math.inf


Shape = Solid | Ground | Unsupported


def read_shape(element: Element, pose: Floats, scale: list[float], label: str) -> Shape:
    """A child of <geometry>. As in Gazebo Classic, `scale` is along the shape's own axes."""
    if element.tag == "box":
        return _box(np.multiply(read_sizes(element, "size", [1, 1, 1]), scale), pose, label)
    if element.tag == "cylinder":
        (radius_m,), (length_m,) = read_sizes(element, "radius", [1]), read_sizes(element, "length", [1])
        return _cylinder(radius_m * max(scale[:2]), length_m * scale[2], pose, label)
    if element.tag == "plane":
        return _plane(read_numbers(element, "normal", [0, 0, 1]), pose, label)
    low_m, high_m = _reach_m(element, pose[2, :3] * max(scale))
    return Unsupported(f"{label} has a <{element.tag[:40]}>", pose[2, 3] + low_m, pose[2, 3] + high_m)


def _box(size_m: Floats, pose: Floats, label: str) -> Shape:
    x, y, z = pose[:3, 3].tolist()
    rises = abs(pose[2, :3])
    half_m = float(rises @ size_m) / 2
    upright = int(rises.argmax())
    if rises[upright] < math.cos(MAX_TILT_RAD):
        return Unsupported(f"{label} has a tilted box", z - half_m, z + half_m)
    axes = pose[0, :3] + 1j * pose[1, :3]
    yaw_rad = float(np.angle(axes[(upright + 1) % 3]))
    edges = axes * size_m * np.exp(-1j * yaw_rad)
    shadow_m = float(abs(edges.real).sum()), float(abs(edges.imag).sum())
    return Solid(Rectangle(complex(x, y), shadow_m, yaw_rad), z - half_m, z + half_m)


def _cylinder(radius_m: float, length_m: float, pose: Floats, label: str) -> Shape:
    x, y, z = pose[:3, 3].tolist()
    lean = math.hypot(pose[0, 2], pose[1, 2])
    half_m = abs(float(pose[2, 2])) * length_m / 2 + lean * radius_m
    if lean > math.sin(MAX_TILT_RAD):
        return Unsupported(f"{label} has a tilted cylinder", z - half_m, z + half_m)
    return Solid(Circle(complex(x, y), radius_m + lean * length_m / 2), z - half_m, z + half_m)


def _plane(normal: list[float], pose: Floats, label: str) -> Shape:
    if not (norm := math.hypot(*normal)):
        raise InputError("the <normal> of a plane is all zeros; write 0 0 1 for the ground.")
    up, z = pose[2, :3] @ [part / norm for part in normal], float(pose[2, 3])
    if abs(up) < math.cos(MAX_TILT_RAD):
        return Unsupported(f"{label} has a tilted plane")
    return Ground(z) if up > 0 else Unsupported(f"{label} has a plane that faces down", z)


def _reach_m(element: Element, up: Floats) -> tuple[float, float]:
    """Bounds on a shape's heights about its origin. `up` is the rise along each of its axes."""
    if element.tag == "sphere":
        half_m = read_sizes(element, "radius", [1])[0] * math.hypot(*up)
    elif element.tag == "ellipsoid":
        half_m = math.hypot(*(up * read_sizes(element, "radii", [1, 1, 1])))
    elif element.tag in ("capsule", "cone"):
        is_cone = element.tag == "cone"
        across_m = read_sizes(element, "radius", [1 if is_cone else 0.5])[0]
        along_m = read_sizes(element, "length", [1])[0] / 2
        half_m = along_m * abs(up[2]) + across_m * math.hypot(*(up[:2] if is_cone else up))
    elif element.tag == "polyline":
        points = [parse_numbers(point.text or "", "point", 2) for point in element.findall("point")]
        rises_m = np.reshape(points or [[0.0, 0.0]], (-1, 2)) @ up[:2]
        extruded_m = read_sizes(element, "height", [1])[0] * up[2]
        return rises_m.min() + min(extruded_m, 0), rises_m.max() + max(extruded_m, 0)
    else:
        half_m = math.inf  # a mesh, a heightmap or an image, whose own file says how far it reaches
    return -half_m, half_m


def _points(corners: np.ndarray) -> Floats:
    return corners.view(np.float64).reshape(-1, 2).round(_DECIMALS)
