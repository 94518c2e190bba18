"""A robot's task: reach the goal in time without touching anything. Arrival is judged by distance alone."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.config import MOST_STEPS, SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import BaseConfig
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.window import UnsuitedScene
from hogwild_envs.sim.body import Body
from hogwild_envs.sim.bundle import Flags, lean_kernel
from hogwild_envs.sim.level import NoRoom, build_level
from hogwild_envs.sim.navmesh import move_point, nearest_point
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.robots.base import (
    MOST_SLUGGISHNESS,
    TOUCH_M,
    DifferentialDrive,
    begin_base,
    free_commands,
    pose_of,
)
from hogwild_envs.sim.robots.commands import COMMANDS
from hogwild_envs.sim.robots.footprint import clearance, to_frame
from hogwild_envs.sim.robots.lidar import begin_lidar, new_lidars, take_scan
from hogwild_envs.sim.robots.people import place_people, walk_people
from hogwild_envs.sim.sensors import BUMPER, PreviousAction, Sensor
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import Embodiment, Robot, SensorChoice
from hogwild_envs.tasks.core.rules import InvalidEpisode, PreparedScene
from hogwild_envs.tasks.core.seeking import navigation_scores
from hogwild_envs.tasks.core.steps import (
    BAD_ACTION,
    begin_episode,
    give_reward,
    has_bad_action,
    is_idle,
    step_part,
    take_action,
)
from hogwild_envs.tasks.pointnav.rules import (
    GOALS_TRIED,
    GoalSensor,
    Kernels,
    PointNavRules,
    distance_to_goal,
    draw_episode,
)
from hogwild_envs.tasks.robot.config import MOST_IN_TRAINING, ROBOT_SIM, RobotSettings
from hogwild_envs.tasks.robot.perception import DERIVED_SENSORS, new_percepts, perceive
from hogwild_envs.tasks.robot.reward import SKILL_EPISODES, Step, astray_rad, reward_terms, risk_of
from hogwild_envs.tasks.robot.world import TRIP, Terms, World

METRICS = ("success", "contact", "timeout", "spl", "time_s", "least_clearance_m", "reversals_per_s")
ROUTE_MARGIN_M = 0.05  # beside the robot, along the route by which its episodes are drawn and scored
START_GAP_M = 0.03
LOST_M = 0.15  # from the robot to its place on that route's floor, at which the place is found afresh
TURNING_RAD_S = 0.1  # a slower turn has no direction


def route_radius_m(base: BaseConfig) -> float:
    """Of the disc whose shortest paths are the routes. A long robot needs some room to turn, too."""
    return (base.half_width_m + base.reach_m) / 2 + ROUTE_MARGIN_M


class RobotRules(PointNavRules):
    name = "RobotNav"
    metrics = METRICS
    sensor_options = ()
    default_sensors = ()
    default_config = SimConfig().changed(**ROBOT_SIM)
    default_settings = RobotSettings()
    settings_read = ("success_m", "min_episode_m", "max_episode_m")
    settings: RobotSettings

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        profile, world = self.settings.profile, self.settings.world
        self.world = World(
            terms=Terms(world.people, world.crowded_share, world.sluggish_share, **vars(self.settings.drive)),
            goals=self.goals,
            bases=self.robot.body.state,
            lidars=new_lidars(profile.lidar, size),
            percepts=new_percepts(profile, self.readings),
            trips=np.zeros(size, TRIP),
            skill=np.zeros(1),
        )

    @classmethod
    def embody(
        cls,
        sensors: SensorChoice | None = None,
        config: SimConfig | None = None,
        settings: Any = None,
        body: Body | None = None,
    ) -> Embodiment:
        """The profile decides the body and the sensors."""
        if sensors:
            raise InputError("A robot's only sensor is its profile's lidar; leave out the sensors.")
        settings = settings or cls.default_settings
        base, world = settings.profile.base, settings.world
        sizes = {"radius_m": route_radius_m(base), "height_m": base.height_m}
        config = (config or cls.default_config).changed(**sizes, max_steps=MOST_STEPS)
        most_people = world.people + MOST_IN_TRAINING
        return super().embody((), config, settings, DifferentialDrive(base, most_people, world.giving_way))

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        goal = GoalSensor(config.success_m)
        goal.settings = ()
        return [goal, *DERIVED_SENSORS]

    @classmethod
    def withheld(cls, settings: Any) -> tuple[str, ...]:
        return PreviousAction.name, BUMPER.name

    @classmethod
    def unused_settings(
        cls, sensors: SensorChoice | None, config: SimConfig | None, settings: Any = None
    ) -> dict[str, str]:
        unread = set(vars(cls.default_config)).difference(cls.settings_read)
        return {
            f"sim.{name}": "another task (a robot's body and sensors come from its profile)"
            for name in unread
        }

    def prepare(self, scene: Scene) -> PreparedScene:
        level = build_level(scene, radius_m=self.config.radius_m, height_m=self.config.height_m, fenced=True)
        return PreparedScene(level, None, None)

    def prepare_checked(self, scene: Scene) -> PreparedScene:
        try:
            return super().prepare_checked(scene)
        except NoRoom:
            config = self.config
            # Generated homes are not made for wide robots, and others take their place.
            raise (UnsuitedScene if scene.source == "generated" else InputError)(
                f"Scene {scene.name!r} has no route of {config.min_episode_m:g} to "
                f"{config.max_episode_m:g} m that is {2 * config.radius_m:.2f} m wide, as this robot needs. "
                "Check its scale, and the robot's footprint."
            ) from None

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        super().load_scene(slot, prepared)
        if self.world.goals is not self.goals:
            self.world = dataclasses.replace(self.world, goals=self.goals)

    def kernels(self) -> Kernels:
        return Kernels(step, begin, self.world)

    def draw(self, row: int) -> bool:
        return _draw(self.batch, self.world, row, GOALS_TRIED)

    def set_start(self, row: int, episode: Any) -> None:
        super().set_start(row, episode)
        if _gap_at_start(self.batch, self.world, row) < TOUCH_M:
            raise InvalidEpisode("start touches an obstacle")

    def begin(self, rows: Flags) -> None:
        self.world.skill[0] = 1.0
        begin(self.batch, self.robot, self.world, rows, False)

    def restart(self, rows: Flags) -> None:
        begin(self.batch, self.robot, self.world, rows, True)

    def step(self) -> int:
        return step(self.batch, self.robot, self.world)

    def advance(self, actions: ArrayLike) -> int:
        """Besides the policy's actions, it takes any commands: [B, 2] of m/s and rad/s."""
        commands, rows = np.asarray(actions), np.arange(len(self.batch.done))
        if commands.shape != (len(rows), 2) or commands.dtype.kind not in "fiu":
            return super().advance(actions)
        if not np.isfinite(commands[~self.batch.done]).all():
            raise InputError("A command is not finite; give a speed in m/s and a rate of turn in rad/s.")
        free_commands(self.world.bases)[:], self.batch.actions[:] = commands, COMMANDS + rows
        return _play(self.batch, self.robot, self.world)


@lean_kernel
def step(batch: Batch, robot: Robot, world: World) -> int:
    """See `Rules.step`."""
    return BAD_ACTION if has_bad_action(batch) else _play(batch, robot, world)


@lean_kernel
def _play(batch: Batch, robot: Robot, world: World) -> int:
    ended, bases = 0, world.bases
    for row in range(len(batch.done)):
        if is_idle(batch, row):
            continue
        agent = batch.agents[row]
        walk_people(
            bases.crowds, batch.levels[agent.slot].mesh, agent, bases.footprint.reach_m, bases.period_s
        )
        before, route = pose_of(agent), world.percepts.route[row]
        risk = risk_of(world, row, batch.actions[row])
        take_action(batch, robot, row)
        ahead_m, left_m = to_frame(before, agent.x, agent.y)
        followed_m = ahead_m * route[0] + left_m * route[1]
        _sense(batch, world, row)
        ended += _judge(batch, world, row, followed_m, risk)
    return ended


@lean_kernel
def begin(batch: Batch, robot: Robot, world: World, rows: Flags, draws: bool) -> None:
    """Start an episode in each of `rows`: a new one if `draws`, and otherwise the one that is set."""
    bases, terms = world.bases, world.terms
    for row in range(len(rows)):
        if not rows[row]:
            continue
        if draws and batch.done[row] and batch.agents[row].steps:
            world.skill[0] += (batch.scores[0, row] - world.skill[0]) / SKILL_EPISODES
        while draws and not _draw(batch, world, row, np.int64(1)):
            pass
        begin_episode(batch, robot, row)
        agent, trip, people = batch.agents[row], world.trips[row], terms.people
        level = batch.levels[agent.slot]
        trip.x, trip.y, trip.turning, trip.reversals = agent.x, agent.y, 0.0, 0
        trip.max_steps = _max_steps(world, agent.geodesic_m)
        is_sluggish = draws and uniform(agent) < terms.sluggish_share
        begin_base(bases, level, agent, 1 + is_sluggish * (MOST_SLUGGISHNESS - 1) * uniform(agent))
        begin_lidar(world.lidars, agent, bases.variation)
        if draws and uniform(agent) < terms.crowded_share:
            people += 1 + int(MOST_IN_TRAINING * uniform(agent))
        place_people(
            bases.crowds, level.mesh, agent, world.goals.places[row], people, bases.footprint.reach_m
        )
        world.percepts.tracks[row].steps = 0
        _sense(batch, world, row)
        trip.astray_rad = astray_rad(world, row)


@lean_kernel
def _max_steps(world: World, route_m: float) -> int:
    seconds = world.terms.slowness * route_m / world.bases.max_speed + world.terms.spare_s
    return math.ceil(seconds / world.bases.period_s - 1e-9)


@lean_kernel
def _gap_at_start(batch: Batch, world: World, row: int) -> float:
    agent = batch.agents[row]
    return clearance(
        batch.levels[agent.slot].obstacles, world.bases.footprint, pose_of(agent), 2 * START_GAP_M
    )


@lean_kernel
def _draw(batch: Batch, world: World, row: int, tries: int) -> bool:
    for _ in range(tries):
        if (
            draw_episode(batch, world.goals, row, np.int64(1))
            and _gap_at_start(batch, world, row) > START_GAP_M
        ):
            return True
    return False


@step_part
def _sense(batch: Batch, world: World, row: int) -> None:
    """The goal is given from where the robot believes itself to be."""
    agent, goal, state = batch.agents[row], world.goals.places[row], world.bases.states[row]
    take_scan(world.lidars, world.bases, batch.levels[agent.slot], agent)
    believed = state.believed_x, state.believed_y, math.cos(state.believed_rad), math.sin(state.believed_rad)
    velocity, sent = (state.measured_speed, state.measured_turn), world.bases.sent[row]
    seen = to_frame(believed, goal.x, goal.y)
    perceive(world.percepts, row, world.lidars.ranges_m[row], seen, velocity, (sent[0], sent[1]))


@lean_kernel
def _distance_left(batch: Batch, world: World, row: int) -> float:
    """Along the route. The robot may be nearer to a wall than routes go, or even squeeze between two."""
    agent, trip = batch.agents[row], world.trips[row]
    mesh = batch.levels[agent.slot].mesh
    agent.triangle, trip.x, trip.y = move_point(
        mesh, agent.triangle, trip.x, trip.y, agent.x - trip.x, agent.y - trip.y, np.int64(1)
    )
    if math.hypot(agent.x - trip.x, agent.y - trip.y) > LOST_M:
        triangle, x, y = nearest_point(mesh, agent.x, agent.y)
        if mesh.islands[triangle] == mesh.islands[agent.triangle]:
            agent.triangle, trip.x, trip.y = triangle, x, y
    along_m = distance_to_goal(batch, world.goals, row, agent.triangle, trip.x, trip.y, math.inf)
    return along_m + math.hypot(agent.x - trip.x, agent.y - trip.y)


@lean_kernel
def _judge(batch: Batch, world: World, row: int, followed_m: float, risk: float) -> bool:
    """Close a step with its reward. Returns whether the episode is over."""
    agent, trip, turn = batch.agents[row], world.trips[row], world.bases.sent[row, 1]
    distance_m, contact = _distance_left(batch, world, row), agent.collided != 0
    success = distance_m < batch.success_m and not contact
    timeout = agent.steps >= trip.max_steps and not (success or contact)
    batch.terminated[row], batch.truncated[row] = success or contact, timeout
    reverses = turn * trip.turning < -TURNING_RAD_S
    trip.reversals += reverses
    trip.turning = math.copysign(1.0, turn) if abs(turn) > TURNING_RAD_S else trip.turning

    terms = reward_terms(
        world, row, Step(agent.distance_m - distance_m, followed_m, risk, reverses, success, contact)
    )
    agent.distance_m, trip.astray_rad = distance_m, astray_rad(world, row)
    reward = terms.progress + terms.time + terms.clearance + terms.smoothness + terms.ending
    if not give_reward(batch, row, reward):
        return False
    # The rest of the way counts as driven, or arriving short of the goal would pass for a short cut.
    spl = navigation_scores(success, agent.geodesic_m, agent.path_m + distance_m, distance_m)[0]
    seconds, least_m = agent.steps * world.bases.period_s, world.bases.states[row].least_gap_m
    scores = (1.0 * success, 1.0 * contact, 1.0 * timeout, spl, seconds, least_m, trip.reversals / seconds)
    for metric, score in enumerate(scores):
        batch.scores[metric, row] = score
    return True
