"""Poses as 4 x 4 matrices, and the named frames that they may be relative to."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.gazebo.document import name_of, parse_flag, parse_numbers, quoted
from hogwild_envs.scenes.scene import Floats

IDENTITY = np.eye(4)

_FRAME_TAGS = ("model", "link", "frame", "joint")


class Scope:
    """The named frames of a world or a model, with their poses in that world's or model's own frame."""

    def __init__(self, element: Element) -> None:
        self._own_name = "__model__" if element.tag == "model" else "world"
        # Before SDF 1.7 a joint could have the name of a link, so the link comes last and wins.
        self._frames = {name_of(child): child for tag in _FRAME_TAGS[::-1] for child in element.findall(tag)}
        self._inner: dict[Element, Scope] = {}
        self._poses: dict[Element, Floats] = {}
        self._unfinished: set[Element] = set()

    def inner(self, model: Element) -> "Scope":
        if model not in self._inner:
            self._inner[model] = Scope(model)
        return self._inner[model]

    def pose(self, element: Element) -> Floats:
        """Of a model, link, frame or joint in this scope."""
        if element not in self._poses:
            if element in self._unfinished:
                raise InputError(f"the pose of {quoted(name_of(element))} depends on itself. Break the loop.")
            self._unfinished.add(element)
            usual = (
                element.findtext("child", "") if element.tag == "joint" else element.get("attached_to", "")
            )
            pose = self.frame(relative_to(element) or usual.strip()) @ read_pose(element)
            if placed := element.get("placement_frame"):
                pose = pose @ np.linalg.inv(self.inner(element).frame(placed))
            self._poses[element] = pose
        return self._poses[element]

    def frame(self, name: str) -> Floats:
        if name in ("", self._own_name):
            return IDENTITY
        if name in self._frames:
            return self.pose(self._frames[name])
        outer, _, rest = name.partition("::")
        if (model := self._frames.get(outer)) is None or model.tag != "model":
            raise InputError(
                f"a pose is relative to {quoted(name)}, but its model or world has no such frame. "
                "Correct `relative_to`."
            )
        return self.pose(model) @ self.inner(model).frame(rest)

    def seen_from(self, link: Element, name: str) -> Floats:
        """A named frame in the frame of a link, with which it then moves."""
        return np.linalg.inv(self.pose(link)) @ self.frame(name)


def relative_to(element: Element) -> str:
    """The frame that an element's pose names, if any. The attribute was `frame` before SDF 1.7."""
    pose = element.find("pose")
    return "" if pose is None else (pose.get("relative_to") or pose.get("frame", "")).strip()


def read_pose(element: Element) -> Floats:
    """An element's <pose> as it is written, whatever it is relative to."""
    pose = element.find("pose")
    if pose is None or not (text := (pose.text or "").strip()):
        return IDENTITY
    form = pose.get("rotation_format", "euler_rpy")
    in_degrees = parse_flag(pose.get("degrees", ""), "`degrees` of <pose>")
    if form == "euler_rpy":
        x, y, z, *angles = parse_numbers(text, "pose", 6)
        rows = _from_angles(*(map(math.radians, angles) if in_degrees else angles))
    elif form == "quat_xyzw" and not in_degrees:
        x, y, z, *quaternion = parse_numbers(text, "pose", 7)
        rows = _from_quaternion(quaternion)
    else:
        raise InputError(
            f"`rotation_format` is {quoted(form)}; write euler_rpy, or quat_xyzw without `degrees`."
        )
    return np.array([[*rows[0], x], [*rows[1], y], [*rows[2], z], [0, 0, 0, 1]])


# SciPy's rotations are slow to import, and take longer than all else for the thousands of poses in a world.
def _from_angles(roll: float, pitch: float, yaw: float) -> list[list[float]]:
    """About the fixed x, y and z axes, in that order."""
    cr, cp, cy = math.cos(roll), math.cos(pitch), math.cos(yaw)
    sr, sp, sy = math.sin(roll), math.sin(pitch), math.sin(yaw)
    return [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]


def _from_quaternion(quaternion: list[float]) -> list[list[float]]:
    if not (norm := math.hypot(*quaternion)):
        raise InputError("the quaternion of a <pose> is all zeros; write 0 0 0 1 for no rotation.")
    x, y, z, w = (part / norm for part in quaternion)
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
