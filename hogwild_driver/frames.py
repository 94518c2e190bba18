"""The latest of each transform on ROS's tf topics. tf2's own library is not needed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def plain(frame: str) -> str:
    return frame.lstrip("/")  # as ROS 1 once wrote them


def matrix(place: Any, rotation: Any) -> np.ndarray:
    """[4, 4], from a message's point and quaternion."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    cross, result = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], float), np.eye(4)
    result[:3, :3] += 2 * (w * cross + cross @ cross) / (x * x + y * y + z * z + w * w or 1.0)
    result[:3, 3] = place.x, place.y, place.z
    return result


class Frames:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray, float]] = {}

    def add(self, message: Any, now_s: float) -> None:
        """A tf2_msgs/TFMessage. The time of a static one is infinite."""
        for each in message.transforms:
            to_parent = matrix(each.transform.translation, each.transform.rotation)
            self._parents[plain(each.child_frame_id)] = plain(each.header.frame_id), to_parent, now_s

    def ancestors(self, frame: str, since_s: float = -math.inf) -> dict[str, np.ndarray]:
        """The transforms from a frame to itself and then to each above it, as far as they are recent."""
        found = {frame: np.eye(4)}
        while frame in self._parents:
            parent, to_parent, seen_s = self._parents[frame]
            if parent in found or seen_s < since_s:
                break
            found[parent], frame = to_parent @ found[frame], parent
        return found

    def between(self, source: str, target: str, since_s: float = -math.inf) -> tuple[str, np.ndarray] | None:
        """The nearest frame that is above both, and the transform from `source` to `target`."""
        from_target = self.ancestors(target, since_s)
        for frame, from_source in self.ancestors(source, since_s).items():
            if frame in from_target:
                return frame, np.linalg.solve(from_target[frame], from_source)
        return None
