"""A new body: a base on omnidirectional wheels, which can also step sideways and back.

python examples/own_body.py
cd examples; hogwild train --sim.control own_body:OMNI
"""

import argparse
import math
from typing import Any

import numpy as np

import hogwild
from hogwild_envs.robot import DiscreteBody, SimConfig, drive, kernel

MOTIONS = {  # steps ahead, steps to the left, and turns to the left
    "stop": (0, 0, 0),
    "ahead": (1, 0, 0),
    "back": (-1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "ccw": (0, 0, 1),
    "cw": (0, 0, -1),
}


class OmniBase(DiscreteBody):
    action_names = tuple(MOTIONS)
    settings = ("forward_m", "turn_deg")  # the --sim settings that it reads
    first_action_bias = -3.0  # so that a new policy seldom stops

    def setup(self, config: SimConfig, size: int) -> np.ndarray:
        sizes = [config.forward_m, config.forward_m, math.radians(config.turn_deg)]
        return np.array(list(MOTIONS.values())) * sizes

    def describe(self, config: SimConfig) -> dict:
        return super().describe(config) | {"step_m": config.forward_m, "turn_deg": config.turn_deg}

    @staticmethod
    @kernel
    def move(motions: np.ndarray, chassis: Any, level: Any, agent: Any, action: int) -> tuple[float, bool]:
        """Returns the metres moved, and whether the episode ends here."""
        ahead_m, left_m, turn_rad = motions[action, 0], motions[action, 1], motions[action, 2]
        return drive(chassis, level, agent, ahead_m, left_m, turn_rad), action == 0


OMNI = OmniBase()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train PointNav on omnidirectional wheels.")
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--eval-episodes", type=int, default=100)
    parser.add_argument("--run-dir")
    summary = hogwild.train(task="pointnav", sim={"control": "__main__:OMNI"}, **vars(parser.parse_args()))
    print(f"success {summary['eval']['success']:.2f}")
