"""Drive a PointNav policy from a ROS-style laser scan and a goal.

    python examples/laser_scan.py RUN

On a robot, call `choose_action` with each sensor_msgs/LaserScan. Here the simulator stands in for one.
To drive a wheeled base by velocity commands, use the exported driver of docs/driver.md instead.
"""

import math
import sys
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

import hogwild
from hogwild_driver import Mount, ranges_at

MOUNT = Mount(x_m=0.0, y_m=0.0, yaw_deg=0.0, upside_down=False)  # where your scanner is on the base


def sensor_readings(scan: Any, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
    """What the policy's own sensors would read. It clips long and infinite readings itself."""
    readings = {}
    if "scan" in inputs:  # a depth camera measures along its axis, not along the ray
        angles = np.array(inputs["scan"]["angles_rad"])
        readings["scan"] = ranges_at(scan, angles, MOUNT) * np.cos(angles)
    if "lidar" in inputs:
        readings["lidar"] = ranges_at(scan, inputs["lidar"]["angles_rad"], MOUNT)
    return readings


def choose_action(policy: Any, scan: Any, goal_x_m: float, goal_y_m: float) -> int:
    """The goal is in the robot's frame: x ahead, y to the left."""
    goal = math.hypot(goal_x_m, goal_y_m), math.atan2(goal_y_m, goal_x_m)
    return policy.act({**sensor_readings(scan, policy.description["inputs"]), "goal": goal})


def main(run: str) -> None:
    policy = hogwild.load_policy(run, seed=0)
    actions, beams, range_max_m = policy.description["actions"], 720, 30.0
    if policy.description["task"] != "pointnav" or actions["kind"] != "discrete":
        sys.exit(f"This example needs a PointNav policy of discrete moves. For {run}, see docs/export.md.")
    robot = gymnasium.make(
        "hogwild_envs:PointNav-v0",
        scenes="generated:test",
        sensors=["lidar"],
        lidar_rays=beams,
        max_depth_m=range_max_m,
        forward_m=actions["forward_m"],
        turn_deg=actions["turn_deg"],
    )
    sensed, _ = robot.reset(seed=0)
    policy.reset()
    steps, ended = 0, False
    while not ended:
        ranges = np.where(sensed["lidar"] < range_max_m, sensed["lidar"], math.inf)
        scan = SimpleNamespace(
            angle_min=0.0,
            angle_increment=math.tau / beams,
            range_min=0.0,
            range_max=range_max_m,
            ranges=ranges,
        )
        distance_m, bearing = sensed["goal"]
        action = choose_action(policy, scan, distance_m * math.cos(bearing), distance_m * math.sin(bearing))
        print(f"{distance_m:5.2f} m from the goal: {actions['names'][action]}")
        sensed, _, stopped, timed_out, scores = robot.step(action)
        steps, ended = steps + 1, stopped or timed_out
    print(f"{'Reached' if scores['success'] else 'Missed'} the goal in {steps} steps")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
