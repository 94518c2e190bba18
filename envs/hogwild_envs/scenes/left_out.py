"""Telling the user when much of a file's free space is not in its scene.

An importer only fills in `Scene.left_out`. The warning comes whenever the scene is read, so also from a
pack or from the cache.
"""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # every command imports this module, and most need no geometry
    from hogwild_envs.scenes.scene import LeftOut, Scene

logger = logging.getLogger("hogwild_envs")

NOTABLE_SHARE = 0.1
MAX_NAMED = 10

_LEFT_OUT = "of free space is left out"
_MORE = (
    f"In more scenes a tenth or more {_LEFT_OUT}; only the first {MAX_NAMED} are named. "
    "`hogwild scenes show` lists the share of each."
)


def share_left_out(scene: "Scene") -> float:
    """The share of the free space in the scene's file that is not part of its floor."""
    lost_m2 = sum(part.area_m2 for part in scene.left_out)
    return lost_m2 and lost_m2 / (lost_m2 + scene.floor_area_m2())


class LeftOutWarnings(logging.Filter):
    """Warns once about each scene, and about only a few.

    As a logging filter, it also thins out the same warnings when they arrive from other processes.
    """

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def check(self, scene: "Scene", label: object) -> None:
        if scene.left_out:
            self.check_parts(label, scene.left_out, scene.floor_area_m2())

    def check_parts(self, label: object, parts: Sequence["LeftOut"], kept_m2: float) -> None:
        lost_m2 = sum(part.area_m2 for part in parts)
        free_m2 = lost_m2 + kept_m2
        if lost_m2 < NOTABLE_SHARE * free_m2:
            return
        largest_first = sorted(parts, key=lambda part: -part.area_m2)
        causes = "; ".join(f"{p.area_m2:,.1f} m² {p.cause}" for p in largest_first if p.area_m2 >= 0.05)
        text = f"{label}: {lost_m2 / free_m2:.0%} of its {free_m2:,.1f} m² {_LEFT_OUT}: {causes}."
        if admitted := self._admit(text):
            logger.warning("%s", admitted)

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if _LEFT_OUT not in text:
            return True
        record.msg, record.args = self._admit(text), ()
        return bool(record.msg)

    def _admit(self, text: str) -> str:
        """What to say in place of `text`, which may be nothing."""
        if text not in self._given and len(self._given) >= MAX_NAMED:
            text = _MORE
        if text in self._given:
            return ""
        self._given.add(text)
        return text
