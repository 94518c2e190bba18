"""What a navigator's inputs and actions mean, for its description."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.config.run import TrainConfig
from hogwild_envs.categories import CATEGORIES
from hogwild_envs.config import ObjectNavConfig, SimConfig
from hogwild_envs.sim.body import LOOK_UP, MOVE_NAMES
from hogwild_envs.sim.rays import lidar_fan, scan_fan
from hogwild_envs.tasks.explore.config import ExploreConfig

CLIPPED = "Clipped to max_m, so infinity will do. Angles are anticlockwise from straight ahead."
CROP = (
    "0-255. Channel 0 is the free share of a pixel; channel 1 is full where a wall crosses it. "
    "The agent is in the middle, facing up."
)
PREVIOUS_ACTION = {"steps": "One-hot", "velocity": "The last command divided by the actions' high"}


def actions(sim: SimConfig, moves: Sequence[int]) -> dict[str, Any]:
    if sim.control == "velocity":
        return {
            "names": ["linear_velocity", "angular_velocity"],
            "unit": ["m/s", "rad/s"],
            "period_s": sim.period_s,
            "stop_below": [sim.stop_share * speed for speed in sim.top_speeds],
        }
    sizes = {"forward_m": sim.forward_m, "turn_deg": sim.turn_deg}
    looks = {"look_deg": sim.look_deg} if LOOK_UP in moves else {}
    return {"names": [MOVE_NAMES[move].replace(" ", "_") for move in moves], **sizes, **looks}


def camera(sim: SimConfig) -> dict[str, Any]:
    names = ("image_width", "image_height", "hfov_deg", "camera_height_m", "pitch_deg")
    return {name: getattr(sim, name) for name in (*names, "min_depth_m", "max_depth_m")}


def inputs(config: TrainConfig) -> dict[str, dict[str, Any]]:
    sim = config.get(SimConfig)

    def rays(fan: Any, meaning: str) -> dict[str, Any]:
        angles = np.arctan2(fan.left, fan.forward).ravel()[: fan.rays].astype(float).round(6)
        return {"meaning": meaning, "unit": "m", "max_m": sim.max_depth_m, "angles_rad": angles.tolist()}

    return {
        "scan": rays(
            scan_fan(sim.scan_rays, sim.hfov_deg, sim.max_depth_m),
            f"Depths along the forward axis (range times the cosine of the angle), left to right. {CLIPPED}",
        ),
        "lidar": rays(
            lidar_fan(sim.lidar_rays, sim.max_depth_m), f"Ranges from the body's centre. {CLIPPED}"
        ),
        "depth": {
            "meaning": "Depth along the optical axis: 0 is the camera's min_depth_m, 1 its max_depth_m."
        },
        "rgb": {"meaning": "Red, green and blue, top row first."},
        "semantic": {
            "meaning": "Each pixel's index in categories, and its instance, which is ignored.",
            "categories": list(CATEGORIES),
        },
        "gps": {"meaning": "Ahead of the starting pose, and to its right.", "unit": "m"},
        "compass": {"meaning": "Anticlockwise from the starting heading.", "unit": "rad"},
        "map_fine": {"meaning": CROP, "width_m": config.get(ExploreConfig).fine_m},
        "map_coarse": {"meaning": CROP, "width_m": config.get(ExploreConfig).coarse_m},
        "goal": {
            "meaning": "Straight-line distance to the goal, and bearing anticlockwise from ahead.",
            "unit": ["m", "rad"],
        },
        "object_goal": {
            "meaning": "One-hot over categories.",
            "categories": list(config.get(ObjectNavConfig).categories or ()),
        },
        "previous_action": {
            "meaning": f"{PREVIOUS_ACTION[sim.control]}; all zeros at the start of an episode."
        },
        "collided": {"meaning": "1 if the last move fell short, or else 0."},
    }
