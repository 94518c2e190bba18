"""A new sensor: a sonar with three wide beams, each of which reports the nearest thing within it.

python examples/own_sensor.py
cd examples; hogwild train --sensors scan own_sensor:SONAR
"""

import argparse
import math
from typing import Any

import numpy as np
from gymnasium import spaces

import hogwild
from hogwild_envs.robot import RANGES, Sensor, SimConfig, cast, kernel, ray_fan

BEAMS_DEG = np.array([90, 0, -90])  # left, ahead and right
RAYS_DEG = np.array([-15, 0, 15])  # within a beam


class Sonar(Sensor):
    name = "sonar"  # its key in the observation
    features = RANGES  # how the network is given it
    settings = ("max_depth_m",)  # the --sim settings that it reads

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, config.max_depth_m, (len(BEAMS_DEG),))

    def describe(self, config: SimConfig) -> dict:
        return {"meaning": "The nearest thing to the left, ahead and to the right.", "unit": "m"}

    def setup(self, config: SimConfig, size: int) -> tuple:
        fan = ray_fan(np.radians(BEAMS_DEG[:, None] + RAYS_DEG), config.max_depth_m)
        return fan, np.zeros(fan.rays, np.float32)

    @staticmethod
    @kernel
    def read(state: tuple, level: Any, agent: Any, out: np.ndarray) -> None:
        fan, ranges_m = state
        cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
        cast(level.obstacles, fan, agent.x, agent.y, cos, sin, ranges_m)
        for beam in range(len(out)):
            out[beam] = ranges_m[beam * len(RAYS_DEG) : (beam + 1) * len(RAYS_DEG)].min()


SONAR = Sonar()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PointNav with a sonar as its only sensor.")
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--eval-episodes", type=int, default=100)
    parser.add_argument("--run-dir")
    summary = hogwild.train(task="pointnav", sensors=["__main__:SONAR"], **vars(parser.parse_args()))
    print(f"success {summary['eval']['success']:.2f}")
