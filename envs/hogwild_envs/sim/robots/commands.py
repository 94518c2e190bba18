"""The commands among which a robot's policy chooses, and how soon each would end in contact.

Both follow from the footprint, the top speeds and the lidar's place alone. So a policy that is scored with
more latency or weaker motors than it was trained for is not told of that.
"""

import math

import numpy as np

from hogwild_driver.robot import MARGIN_M, NEVER
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import DoubleRows, lean_kernel
from hogwild_envs.sim.mapping import ByteRows
from hogwild_envs.sim.robots.footprint import Footprint, gap_to_point, moved_pose, to_frame

SPEED_SHARES = (0.0, 0.2, 0.55, 1.0)
TURN_SHARES = (0.0, 0.12, -0.12, 0.4, -0.4, 1.0, -1.0)
REVERSE_TURN_SHARES, MOST_REVERSE_M_S = (0.0, 0.4, -0.4), 0.4
MOST_TURN_RAD_S = 2.0  # faster turns smear a scan, and gain little
COMMANDS = len(SPEED_SHARES) * len(TURN_SHARES) + len(REVERSE_TURN_SHARES)


def turn_scale(base: BaseConfig) -> float:
    return min(base.max_turn_rad_s, MOST_TURN_RAD_S)


def reverse_speed(base: BaseConfig) -> float:
    return min(base.max_reverse_m_s, base.max_speed_m_s, MOST_REVERSE_M_S)


def command_set(base: BaseConfig) -> Floats:
    """[COMMANDS, 2]: speeds and rates of turn. The first is a halt."""
    top, reverse = base.max_speed_m_s, reverse_speed(base)
    ahead = [(top * speed, turn) for speed in SPEED_SHARES for turn in TURN_SHARES]
    return np.array([*ahead, *((0 - reverse, turn) for turn in REVERSE_TURN_SHARES)]) * (1, turn_scale(base))


@lean_kernel
def fill_contact_times(
    footprint: Footprint, commands: DoubleRows, horizon_s: float, points: DoubleRows, out: ByteRows
) -> None:
    """For each point and command, when the footprint would reach that point if the command were held."""
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        first_gap_m = gap_to_point(footprint, x, y)
        margin_m = min(MARGIN_M, first_gap_m / 2)
        for command in range(len(commands)):
            speed, turn = commands[command, 0], commands[command, 1]
            closing = math.hypot(speed - turn * y, turn * x)  # the point's speed, as the robot sees it
            gap_m, seconds = first_gap_m, 0.0
            while gap_m > margin_m and seconds < horizon_s:
                seconds += (gap_m - margin_m + 0.004) / closing
                pose = moved_pose((0.0, 0.0, 1.0, 0.0), speed * seconds, 0.0, turn * seconds)
                ahead_m, left_m = to_frame(pose, x, y)
                gap_m = gap_to_point(footprint, ahead_m, left_m)
            out[index, command] = NEVER * min(seconds / horizon_s, 1.0)
