"""What a body is, and the one that takes Habitat's fixed steps and turns. `driving` has another."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.config import MAX_PITCH_DEG, SimConfig
from hogwild_envs.sim.bundle import Bundle, Ints, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.navmesh import NavMesh, move_point
from hogwild_envs.sim.random_streams import normal

STOP, FORWARD, LEFT, RIGHT, LOOK_UP, LOOK_DOWN = range(6)
MOVE_NAMES = ("stop", "forward", "left", "right", "look up", "look down")
ACTIONS = 4  # without the looks
MAX_PITCH_RAD = math.radians(MAX_PITCH_DEG)
STOP_BIAS = -3.0  # a new policy that stopped one step in four would never get anywhere
COLLISION_M2 = 1e-5  # as in Habitat, a step collides if its squared length falls short by this
SHORT_STEP_M = 0.05  # below this the margin shrinks with the step, or a slow push on a wall would go unfelt

# A task's record of an agent begins with these fields.
BODY_FIELDS = [
    ("x", np.float64),
    ("y", np.float64),
    ("heading_rad", np.float64),
    ("pitch_rad", np.float64),
    ("odom_x", np.float64),  # the pose by odometry: ahead of its start,
    ("odom_y", np.float64),  # to the left of it,
    ("odom_rad", np.float64),  # and turned since
    ("triangle", np.int64),  # of the navmesh
    ("stream", np.uint64),  # of random numbers
    ("collided", np.int64),
    ("row", np.int64),  # in the batch, and so in any array of per-agent state
    ("steps", np.int64),  # 0 at the start of an episode
]


class Body(ABC):
    """How actions move an agent. Subclass `DiscreteBody` or `ContinuousBody`.

    `move` is a kernel, `move(state, chassis, level, agent, action) -> (metres moved, whether it stops)`.
    `state` is what `setup` returned, and `agent` is a record with `BODY_FIELDS`, which it updates.
    """

    move: Any
    action_names: tuple[str, ...]
    settings: tuple[str, ...] = ()  # the fields of SimConfig that it reads, besides those of the Chassis
    first_action_bias = 0.0  # of a new policy's first output, so that it seldom stops at once

    @property
    def name(self) -> str:
        """What `SimConfig.control` says when this body is given as an object."""
        return f"{type(self).__module__}:{type(self).__name__}"

    def setup(self, config: SimConfig, size: int) -> Any:
        """The `state` for `size` agents: a number, an array, a `Bundle` or a tuple of those."""
        return ()

    def describe(self, config: SimConfig) -> dict[str, Any]:
        """What policy.json says of the actions."""
        return {"names": [name.replace(" ", "_") for name in self.action_names]}

    @abstractmethod
    def action_space(self, config: SimConfig) -> spaces.Discrete | spaces.Box: ...

    @abstractmethod
    def as_observation(self, config: SimConfig, action: Any) -> np.ndarray:
        """How `previous_action` shows an action."""


class DiscreteBody(Body):
    """An action is an index into `action_names`."""

    def action_space(self, config: SimConfig) -> spaces.Discrete:
        return spaces.Discrete(len(self.action_names))

    def as_observation(self, config: SimConfig, action: Any) -> np.ndarray:
        return np.arange(len(self.action_names)) == action


class ContinuousBody(Body):
    """An action is a command: a number for each of `action_names`. `move` gets it clipped to the limits."""

    units: tuple[str, ...]

    @abstractmethod
    def limits(self, config: SimConfig) -> tuple[ArrayLike, ArrayLike]:
        """The lowest command and the highest."""

    def scales(self, config: SimConfig) -> NDArray[np.float64]:
        """What each number of a command is divided by, in `previous_action`."""
        return np.abs(np.array(self.limits(config), np.float64)).max(0)

    def action_space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(*np.array(self.limits(config), np.float32))

    def as_observation(self, config: SimConfig, action: Any) -> np.ndarray:
        return action / self.scales(config)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return super().describe(config) | {"unit": list(self.units)}

    @property
    def command_form(self) -> str:
        """For error messages."""
        parts = (f"{name} in {unit}" for name, unit in zip(self.action_names, self.units, strict=True))
        return f"[{', '.join(parts)}]"


@dataclass(frozen=True, eq=False)
class Chassis(Bundle):
    """What all bodies have in common: how they meet walls, and the noise of their motion and odometry."""

    sliding: int
    collision_m2: float
    actuation_noise: float
    has_odometry: int  # whether odometry tracks the position; it always tracks the heading
    odometry_noise: float


def build_chassis(config: SimConfig, *, has_odometry: bool) -> Chassis:
    return Chassis(
        sliding=config.sliding,
        collision_m2=COLLISION_M2 * min(1, config.step_m / SHORT_STEP_M) ** 2,
        actuation_noise=config.actuation_noise,
        has_odometry=has_odometry,
        odometry_noise=config.odometry_noise,
    )


@lean_kernel
def wrap_angle(angle_rad: float) -> float:
    return angle_rad - 2 * math.pi * np.floor(angle_rad / (2 * math.pi) + 0.5)


@lean_kernel
def add_odometry_step(chassis: Chassis, agent: Any, ahead_m: float, left_m: float) -> None:
    """Add a displacement to the pose by odometry."""
    if chassis.odometry_noise:
        error_m = chassis.odometry_noise * math.sqrt(ahead_m * ahead_m + left_m * left_m)
        ahead_m, left_m = ahead_m + error_m * normal(agent), left_m + error_m * normal(agent)
    cos, sin = math.cos(agent.odom_rad), math.sin(agent.odom_rad)
    agent.odom_x += ahead_m * cos - left_m * sin
    agent.odom_y += ahead_m * sin + left_m * cos


@lean_kernel
def add_odometry_turn(chassis: Chassis, agent: Any, turn_rad: float) -> None:
    if chassis.odometry_noise:
        turn_rad *= 1 + chassis.odometry_noise * normal(agent)
    agent.odom_rad = wrap_angle(agent.odom_rad + turn_rad)


@dataclass(frozen=True, eq=False)
class StepSizes(Bundle):
    forward_m: float
    turn_rad: float
    look_rad: float
    moves: Ints  # for each action


class StepBody(DiscreteBody):
    """Steps forward, turns on the spot and tilts its camera. Each task chooses among those `moves`."""

    name = "steps"

    def __init__(self, moves: tuple[int, ...] = (STOP, FORWARD, LEFT, RIGHT)) -> None:
        self.moves = moves
        self.action_names = tuple(MOVE_NAMES[move] for move in moves)
        self.settings = ("forward_m", "turn_deg", *(["look_deg"] if LOOK_UP in moves else []))
        self.first_action_bias = STOP_BIAS if moves[0] == STOP else 0.0

    def setup(self, config: SimConfig, size: int) -> StepSizes:
        turn_rad, look_rad = math.radians(config.turn_deg), math.radians(config.look_deg)
        return StepSizes(config.forward_m, turn_rad, look_rad, np.array(self.moves))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return super().describe(config) | {name: vars(config)[name] for name in self.settings}

    @staticmethod
    @lean_kernel
    def move(sizes: StepSizes, chassis: Chassis, level: Level, agent: Any, action: int) -> tuple[float, bool]:
        chosen = sizes.moves[action]
        if chosen == FORWARD:
            return _step_forward(chassis, level.mesh, agent, sizes.forward_m), False
        turn_or_look(sizes, chassis, agent, chosen)
        return 0.0, chosen == STOP


STEPS = StepBody()


@lean_kernel
def turn_or_look(sizes: StepSizes, chassis: Chassis, agent: Any, chosen: int) -> None:
    """The moves that leave the position as it is."""
    if LEFT <= chosen <= RIGHT:
        effort = 1 + chassis.actuation_noise * normal(agent) if chassis.actuation_noise else 1.0
        turn_rad = effort * (sizes.turn_rad if chosen == LEFT else -sizes.turn_rad)
        agent.heading_rad = wrap_angle(agent.heading_rad + turn_rad)
        add_odometry_turn(chassis, agent, turn_rad)
    elif chosen >= LOOK_UP:
        pitch_rad = agent.pitch_rad + (sizes.look_rad if chosen == LOOK_UP else -sizes.look_rad)
        agent.pitch_rad = min(max(pitch_rad, -MAX_PITCH_RAD), MAX_PITCH_RAD)


@lean_kernel
def _step_forward(chassis: Chassis, mesh: NavMesh, agent: Any, forward_m: float) -> float:
    noise = chassis.actuation_noise
    ahead_m = (1 + noise * normal(agent)) * forward_m if noise else forward_m
    aside_m = noise * normal(agent) * forward_m if noise else 0.0
    cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
    dx, dy = ahead_m * cos - aside_m * sin, ahead_m * sin + aside_m * cos
    agent.triangle, x, y = move_point(mesh, agent.triangle, agent.x, agent.y, dx, dy, chassis.sliding)
    moved_x, moved_y = x - agent.x, y - agent.y
    moved_m2 = moved_x**2 + moved_y**2
    if chassis.has_odometry:
        add_odometry_step(chassis, agent, moved_x * cos + moved_y * sin, moved_y * cos - moved_x * sin)
    agent.x, agent.y = x, y
    agent.collided = moved_m2 + chassis.collision_m2 < dx * dx + dy * dy
    return math.sqrt(moved_m2)
