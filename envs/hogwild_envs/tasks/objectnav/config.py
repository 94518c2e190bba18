"""ObjectNav's settings. This imports no compiler, so that flags are read quickly."""

from dataclasses import dataclass
from typing import Any

from hogwild_envs.categories import CATEGORIES, OTHER, standard_spelling
from hogwild_envs.config import split_names
from hogwild_envs.errors import InputError, suggest
from hogwild_envs.settings import Section, setting

OBJECTNAV_SENSORS = ("depth", "semantic", "gps", "compass")
# Habitat's for ObjectNav on HM3D, but for the images, which have a twentieth of its 640 by 480 pixels a side.
OBJECTNAV_SIM: dict[str, Any] = {
    "radius_m": 0.18,
    "height_m": 0.88,
    "turn_deg": 30.0,
    "sliding": False,
    "success_m": 0.1,
    "hfov_deg": 79.0,
    "image_width": 32,
    "image_height": 24,
    "camera_height_m": 0.88,
    "min_depth_m": 0.5,
    "max_depth_m": 5.0,
}


@dataclass(frozen=True, kw_only=True)
class ObjectNavConfig(Section):
    """What ObjectNav's agent is asked to find."""

    section = "objectnav"

    categories: tuple[str, ...] = setting(
        ("chair", "bed", "plant", "toilet", "tv_monitor", "sofa"),
        "The goal categories, in the order of the object_goal observation.",
        shapes_weights=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        names = split_names(self.categories)
        object.__setattr__(self, "categories", tuple(names))
        if not names:
            raise InputError("ObjectNav has no categories to look for; give at least one, such as chair.")
        known, ours = CATEGORIES[OTHER + 1 :], [standard_spelling(name) for name in names]
        for name, our_name in zip(names, ours, strict=True):
            if our_name not in known:
                raise InputError(f"There is no object category {name!r}. {suggest(our_name, known)}")
            if ours.count(our_name) > 1:
                raise InputError(f"The categories name {our_name!r} more than once; give it once.")
