"""Drive a PointNav policy from a ROS-style laser scan and a goal.

    python examples/laser_scan.py RUN

On a robot, call `choose_action` with each sensor_msgs/LaserScan. Here the simulator stands in for one.
"""

import math
import sys
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

import hogwild


def ranges_at(scan: Any, angles_rad: np.ndarray) -> np.ndarray:
    """The range of the nearest valid beam to each angle, anticlockwise from straight ahead."""
    ranges = np.asarray(scan.ranges, float)
    beams = scan.angle_min + scan.angle_increment * np.arange(len(ranges))
    valid = ~np.isnan(ranges)  # in ROS, NaN is a failed reading, +inf is too far and -inf is too close
    if not valid.any():
        raise ValueError("The scan has no valid reading.")
    offsets = (beams[valid] - angles_rad[:, None] + math.pi) % math.tau - math.pi
    return ranges[valid][abs(offsets).argmin(axis=1)]


def sensor_readings(scan: Any, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
    """What the policy's own sensors would read. It clips long and infinite readings itself."""
    readings = {}
    if "scan" in inputs:  # a depth camera measures along its axis, not along the ray
        angles = np.array(inputs["scan"]["angles_rad"])
        readings["scan"] = ranges_at(scan, angles) * np.cos(angles)
    if "lidar" in inputs:
        readings["lidar"] = ranges_at(scan, np.array(inputs["lidar"]["angles_rad"]))
    return readings


def choose_action(policy: Any, scan: Any, goal_x_m: float, goal_y_m: float) -> int:
    """The goal is in the robot's frame: x ahead, y to the left. The scanner is at the robot's centre."""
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
        scan = SimpleNamespace(angle_min=0.0, angle_increment=math.tau / beams, ranges=ranges)
        distance_m, bearing = sensed["goal"]
        action = choose_action(policy, scan, distance_m * math.cos(bearing), distance_m * math.sin(bearing))
        print(f"{distance_m:5.2f} m from the goal: {actions['names'][action]}")
        sensed, _, stopped, timed_out, scores = robot.step(action)
        steps, ended = steps + 1, stopped or timed_out
    print(f"{'Reached' if scores['success'] else 'Missed'} the goal in {steps} steps")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
