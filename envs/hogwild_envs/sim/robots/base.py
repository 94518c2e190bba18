"""A differential-drive base with latency, limited acceleration and odometry, which stops at any contact.

It never moves farther than the gap around it before it measures that gap again. So however fast it goes, and
however thin an obstacle is, it cannot pass through.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.sim.body import Chassis, DiscreteBody, wrap_angle
from hogwild_envs.sim.bundle import Bundle, DoubleRows, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.random_streams import normal, uniform
from hogwild_envs.sim.robots.commands import COMMANDS, command_set
from hogwild_envs.sim.robots.footprint import Footprint, Pose, clearance, footprint_of, moved_pose, to_frame
from hogwild_envs.sim.robots.people import FASTEST_M_S, Crowds, gap_to_people, new_crowds

TOUCH_M = 0.001  # a smaller gap is contact
MOST_GAP_M = 0.5  # larger gaps are not measured
GAP_SPACING_M = 0.05  # of travel between measurements, while the gap is the episode's least
MOST_SLUGGISHNESS = 3.0
SUBSTEP_S = 0.025  # at most; the speeds are constant through each

# How far an episode's robot may differ from the profile, at a variation of 1.
ACCELERATION_FACTOR = 1.6  # either way
SPEED_GAIN, TURN_GAIN = 0.1, 0.15  # of the speeds reached over those commanded
LONGEST_LAG_S = 0.08  # the time constant of the wheels' own controllers
WHEEL_HEADROOM = 0.4  # beyond the top speed, for the outer wheel in a turn
# A skid-steered base differs more. Each pair is a middle, and a spread either way.
SKID_TURN_GAIN = 1.2, 0.4  # its controller allows for skidding, often too much
SKID_PIVOT = 0.2, 0.3  # how far ahead the point is that it really turns about, in wheel separations
SKID_JUDDER = 0.3  # of its turn and its grip, from one period to the next
SLIDES_PER_S, LONGEST_SLIDE_S, SLIDING_GRIP = 0.1, 0.7, 0.25  # now and then it loses most of its grip
GYRO_BIAS_RAD_S = 0.1  # a deviation, for an odometry error of 1
LOCALISATION_S = 3.0  # in about this time, the robot's localisation makes good what odometry has lost

STATE = np.dtype(
    [
        # Drawn for each episode:
        *((name, np.float64) for name in ("acceleration", "turn_acceleration", "speed_gain", "turn_gain")),
        *((name, np.float64) for name in ("lag_s", "pivot_m", "wheel_limit", "delay_s", "scan_age_s")),
        ("sliding_s", np.float64),
        ("wheelspin", np.float64),  # how far odometry gives the wheels' speed, and not the ground's
        *((name, np.float64) for name in ("speed_scale", "turn_scale", "turn_bias")),  # of odometry
        # True and measured speeds:
        *((name, np.float64) for name in ("speed", "slip", "turn", "wheel_speed")),
        *((name, np.float64) for name in ("measured_speed", "measured_turn")),
        *((name, np.float64) for name in ("believed_x", "believed_y", "believed_rad")),
        *((name, np.float64) for name in ("scan_x", "scan_y", "scan_cos", "scan_sin", "scan_before_s")),
        *((name, np.float64) for name in ("scene_gap_m", "gap_m", "least_gap_m")),
    ]
)
States = Annotated[NDArray[np.void], numba.from_dtype(STATE)[::1]]


@dataclass(frozen=True, eq=False)
class Bases(Bundle):
    """A batch of robots of one profile. Speeds are in m/s and rad/s."""

    footprint: Footprint
    period_s: float
    substeps: int
    max_speed: float
    max_reverse: float
    max_turn: float
    acceleration: float
    turn_acceleration: float
    half_track_m: float
    skids: int
    latency_s: float
    odometry_error: float
    variation: float
    commands: DoubleRows  # the COMMANDS of the policy, and then one for each robot that may be anything
    sent: DoubleRows  # [robots, 2 * periods]: the latest commands, newest first
    states: States
    crowds: Crowds


class DifferentialDrive(DiscreteBody):
    name = "robot"

    def __init__(self, base: BaseConfig, most_people: int = 0, giving_way: float = 0.0) -> None:
        self._base, self._crowd = base, (most_people, giving_way)
        self.commands = command_set(base)
        self.action_names = tuple(f"{speed:.3g} m/s, {turn:.3g} rad/s" for speed, turn in self.commands)

    def setup(self, config: SimConfig, size: int) -> Bases:
        base = self._base
        periods = math.ceil(MOST_SLUGGISHNESS * (1 + base.variation) * base.latency_s / base.period_s) + 2
        return Bases(
            footprint=footprint_of(base),
            period_s=base.period_s,
            substeps=math.ceil(base.period_s / SUBSTEP_S - 1e-9),
            max_speed=base.max_speed_m_s,
            max_reverse=base.max_reverse_m_s,
            max_turn=base.max_turn_rad_s,
            acceleration=base.acceleration_m_s2,
            turn_acceleration=base.turn_acceleration_rad_s2,
            half_track_m=base.wheel_separation_m / 2,
            skids=base.skid_steer,
            latency_s=base.latency_s,
            odometry_error=base.odometry_error,
            variation=base.variation,
            commands=np.vstack([self.commands, np.zeros((size, 2))]),
            sent=np.zeros((size, 2 * periods)),
            states=np.zeros(size, STATE),
            crowds=new_crowds(size, *self._crowd),
        )

    def describe(self, config: SimConfig) -> dict[str, Any]:
        commands = self.commands.round(6).tolist()
        return {"commands": commands, "unit": ["m/s", "rad/s"], "period_s": self._base.period_s}

    @staticmethod
    @lean_kernel
    def move(bases: Bases, chassis: Chassis, level: Level, agent: Any, action: int) -> tuple[float, bool]:
        sent = bases.sent[agent.row]
        for k in range(len(sent) - 1, 1, -1):
            sent[k] = sent[k - 2]
        sent[0] = min(max(bases.commands[action, 0], -bases.max_reverse), bases.max_speed)
        sent[1] = min(max(bases.commands[action, 1], -bases.max_turn), bases.max_turn)
        moved_m = _drive(bases, level, agent)
        return moved_m, agent.collided != 0


def free_commands(bases: Bases) -> DoubleRows:
    """Action COMMANDS + k is whatever has been written in row k of this."""
    return bases.commands[COMMANDS:]


@lean_kernel
def either_way(owner: Any, variation: float) -> float:
    return variation * (2 * uniform(owner) - 1)


@lean_kernel
def pose_of(agent: Any) -> Pose:
    return agent.x, agent.y, math.cos(agent.heading_rad), math.sin(agent.heading_rad)


@lean_kernel
def begin_base(bases: Bases, level: Level, agent: Any, sluggishness: float) -> None:
    """Draw this episode's robot, at rest at the agent's pose. A `sluggishness` of 1 is the profile's own."""
    state, variation = bases.states[agent.row], bases.variation
    state.acceleration = bases.acceleration * ACCELERATION_FACTOR ** either_way(agent, variation)
    state.turn_acceleration = bases.turn_acceleration * ACCELERATION_FACTOR ** either_way(agent, variation)
    state.acceleration /= math.sqrt(sluggishness)
    state.turn_acceleration /= math.sqrt(sluggishness)
    state.speed_gain = 1 + SPEED_GAIN * either_way(agent, variation)
    state.turn_gain = 1 + TURN_GAIN * either_way(agent, variation)
    state.lag_s = LONGEST_LAG_S * variation * uniform(agent)
    state.pivot_m = state.wheelspin = state.sliding_s = 0.0
    if bases.skids:
        state.turn_gain = SKID_TURN_GAIN[0] + SKID_TURN_GAIN[1] * either_way(agent, variation)
        state.pivot_m = (
            2 * bases.half_track_m * (SKID_PIVOT[0] + SKID_PIVOT[1] * either_way(agent, variation))
        )
        state.wheelspin = min(max(1 + either_way(agent, variation), 0.0), 1.0)
    state.wheel_limit = max(bases.max_speed, bases.max_turn * bases.half_track_m)
    state.wheel_limit *= 1 + WHEEL_HEADROOM * variation * uniform(agent)
    latency_s = sluggishness * bases.latency_s * max(1 + either_way(agent, variation), 0.0)
    state.scan_age_s = min(latency_s * variation * uniform(agent) / 2, bases.period_s)
    state.delay_s = latency_s - state.scan_age_s
    state.speed_scale = 1 + bases.odometry_error * normal(agent)
    state.turn_scale = 1 + bases.odometry_error * normal(agent)
    state.turn_bias = GYRO_BIAS_RAD_S * bases.odometry_error * normal(agent)

    pose = pose_of(agent)
    bases.sent[agent.row].fill(0)
    state.speed = state.slip = state.turn = state.wheel_speed = 0.0
    state.measured_speed = state.measured_turn = state.scan_before_s = 0.0
    state.believed_x, state.believed_y, state.believed_rad = agent.x, agent.y, agent.heading_rad
    state.scan_x, state.scan_y, state.scan_cos, state.scan_sin = pose
    state.scene_gap_m = clearance(level.obstacles, bases.footprint, pose, MOST_GAP_M)
    state.gap_m = state.least_gap_m = state.scene_gap_m


@lean_kernel
def _command_in_force(bases: Bases, row: int, start_s: float, seconds: float) -> tuple[float, float]:
    """Over a substep that begins so long into the period, and as far as the wheels can follow it."""
    state, sent = bases.states[row], bases.sent[row]
    # Where one command gives way to the next within the substep, each has its share of it.
    late_s = max(state.delay_s - start_s, 0.0)
    older = math.ceil(late_s / bases.period_s)
    share = min((late_s - (older - 1) * bases.period_s) / seconds, 1.0) if older else 1.0
    newer = max(older - 1, 0)
    speed = share * sent[2 * older] + (1 - share) * sent[2 * newer]
    turn = share * sent[2 * older + 1] + (1 - share) * sent[2 * newer + 1]
    within = min(state.wheel_limit / (abs(speed) + abs(turn) * bases.half_track_m + 1e-12), 1.0)
    return within * speed, within * turn


@lean_kernel
def _accelerate(
    bases: Bases, row: int, command: tuple[float, float], judder: tuple[float, float], seconds: float
) -> tuple[float, float, float]:
    """Change the speeds over a substep. Returns their means: ahead, to the left, and of turning."""
    state = bases.states[row]
    pull, speed, slip = seconds / (seconds + state.lag_s), state.speed, state.slip
    tighter = pull * (command[1] * state.turn_gain * judder[0] - state.turn)
    tighter = math.copysign(min(abs(tighter), state.turn_acceleration * seconds), tighter)
    state.turn += tighter
    turn, wanted = state.turn - tighter / 2, command[0] * state.speed_gain
    faster, aside = pull * (wanted - speed), 0.0
    if bases.skids:  # it would go straight on as it turns, and one grip has to serve for all that it does
        state.speed, state.slip = to_frame(
            (0.0, 0.0, math.cos(turn * seconds), math.sin(turn * seconds)), speed, slip
        )
        faster, aside = faster + speed - state.speed, -state.pivot_m * state.turn - state.slip
    share = min(state.acceleration * judder[1] * seconds / (math.hypot(faster, aside) + 1e-12), 1.0)
    state.speed, state.slip = state.speed + share * faster, state.slip + share * aside
    state.wheel_speed = state.speed + state.wheelspin * (wanted - state.speed)
    return (speed + state.speed) / 2, (slip + state.slip) / 2, turn


@lean_kernel
def _judder(bases: Bases, agent: Any) -> tuple[float, float]:
    """Factors for this period's turn and grip."""
    state, spread = bases.states[agent.row], SKID_JUDDER * bases.variation
    state.sliding_s -= bases.period_s
    if uniform(agent) < SLIDES_PER_S * bases.variation * bases.period_s:
        state.sliding_s = LONGEST_SLIDE_S * uniform(agent)
    grip = SLIDING_GRIP if state.sliding_s > 0 else 1.0
    return grip * (1 + either_way(agent, spread)), grip * (1 + either_way(agent, spread))


@lean_kernel
def _drive(bases: Bases, level: Level, agent: Any) -> float:
    """One control period, or as much of it as passes before contact. Returns the metres covered."""
    state, footprint, crowds, row = bases.states[agent.row], bases.footprint, bases.crowds, agent.row
    pose, substep_s, moved_m = pose_of(agent), bases.period_s / bases.substeps, 0.0
    believed = state.believed_x, state.believed_y, math.cos(state.believed_rad), math.sin(state.believed_rad)
    judder = _judder(bases, agent) if bases.skids else (1.0, 1.0)
    # Each of these is no more than the true gap.
    scene_m, people_m = state.scene_gap_m, gap_to_people(crowds, row, footprint, pose, bases.period_s)
    for substep in range(bases.substeps):
        after_s = (bases.substeps - 1 - substep) * substep_s
        if after_s + 1.5 * substep_s > state.scan_age_s:
            state.scan_x, state.scan_y, state.scan_cos, state.scan_sin = pose
            state.scan_before_s = after_s + substep_s
        command = _command_in_force(bases, row, substep * substep_s, substep_s)
        speed, slip, turn = _accelerate(bases, row, command, judder, substep_s)
        closing = (
            math.sqrt(speed * speed + slip * slip)
            + abs(turn) * (footprint.reach_m - footprint.radius_m)
            + 1e-12
        )
        left_s = substep_s
        while left_s > 0 and not agent.collided:
            floor_m = max(state.least_gap_m - GAP_SPACING_M, 0.0)
            scene_s, people_s = (scene_m - floor_m) / closing, (people_m - floor_m) / (closing + FASTEST_M_S)
            seconds = max(min(left_s, scene_s, people_s), 0.0)
            pose = moved_pose(pose, speed * seconds, slip * seconds, turn * seconds)
            scene_m, people_m = scene_m - closing * seconds, people_m - (closing + FASTEST_M_S) * seconds
            left_s, moved_m = left_s - seconds, moved_m + math.sqrt(speed * speed + slip * slip) * seconds
            is_last = left_s <= 0 and substep == bases.substeps - 1
            if seconds >= scene_s or is_last:
                scene_m = state.scene_gap_m = clearance(level.obstacles, footprint, pose, MOST_GAP_M)
                state.least_gap_m = min(state.least_gap_m, scene_m)
            if seconds >= people_s or is_last:
                people_m = gap_to_people(crowds, row, footprint, pose, after_s + left_s)
                state.least_gap_m = min(state.least_gap_m, people_m)
            agent.collided = state.least_gap_m < TOUCH_M
        sensed_m = (speed + state.wheel_speed - state.speed) * state.speed_scale * substep_s
        sensed_rad = (turn * state.turn_scale + state.turn_bias) * substep_s
        believed = moved_pose(believed, sensed_m, 0.0, sensed_rad)
    if state.scan_age_s < substep_s / 2:
        state.scan_x, state.scan_y, state.scan_cos, state.scan_sin = pose
        state.scan_before_s = 0.0
    state.gap_m = min(state.scene_gap_m, people_m)
    agent.x, agent.y, agent.heading_rad = pose[0], pose[1], math.atan2(pose[3], pose[2])
    _measure(bases, agent, believed)
    return moved_m


@lean_kernel
def _measure(bases: Bases, agent: Any, believed: Pose) -> None:
    """The speeds that odometry reports, and the pose that localisation makes of odometry's."""
    state, pull = bases.states[agent.row], bases.period_s / (bases.period_s + LOCALISATION_S)
    state.measured_speed = state.wheel_speed * (state.speed_scale + bases.odometry_error * normal(agent))
    state.measured_turn = state.turn * (state.turn_scale + bases.odometry_error * normal(agent))
    state.measured_turn += state.turn_bias
    heading_rad = math.atan2(believed[3], believed[2])
    state.believed_x = believed[0] + pull * (agent.x - believed[0])
    state.believed_y = believed[1] + pull * (agent.y - believed[1])
    state.believed_rad = heading_rad + pull * wrap_angle(agent.heading_rad - heading_rad)
