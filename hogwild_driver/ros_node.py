"""Drives the robot with the policy in this folder, under ROS 2 or ROS 1. No policy has run on hardware.

It takes scan, odom, and goal_pose or path, and publishes cmd_vel and ~status. Arguments for ROS itself, such
as remappings, follow ours.
"""

from __future__ import annotations

import argparse
import importlib.util
import signal
import sys
from pathlib import Path

from driver import Driver

from hogwild_driver.node import Node
from hogwild_driver.ros import Client, Ros1, Ros2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--stamped", action="store_true", help="publish TwistStamped, and not Twist")
    parser.add_argument("--no-guard", action="store_true", help="send the policy's commands unchecked")
    parser.add_argument("--ros", choices=["1", "2"], help="by default, 2 if rclpy is installed")
    words = sys.argv[1:]
    ours = words[: words.index("--ros-args")] if "--ros-args" in words else words
    flags = parser.parse_args([word for word in ours if ":=" not in word])
    version = flags.ros or ("2" if importlib.util.find_spec("rclpy") else "1")
    try:
        driver = Driver(Path(__file__).absolute().parent, guard=not flags.no_guard)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    if driver.added:
        sys.exit(f"error: The policy needs a wrapper's {min(driver.added)}. Give it from a node of your own.")
    try:
        ros: Client = Ros2(sys.argv) if version == "2" else Ros1(sys.argv)
        node = Node(driver, ros, stamped=flags.stamped)
    except ImportError as error:
        sys.exit(f"error: {error}. Source the setup.bash of ROS 2 or ROS 1, and use its own python3.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # in place of ROS's, which would cut us off
        signal.signal(number, lambda *_: ros.stopping.set())
    node.run()


if __name__ == "__main__":
    main()
