"""What a robot's policy is shown: the compiled twin of `hogwild_driver.perception`, for a batch of robots.

It sees no scene. Every profile gives observations of the same shapes, and so any robot's weights can be
fine-tuned for another.
"""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from hogwild_driver.costmap import FEATURES
from hogwild_driver.geometry import Footprint
from hogwild_driver.movers import PERSON_RADIUS_M
from hogwild_driver.perception import HIDDEN_M, LANDMARK_M, MOVED_RAD, remembered_m, steps_between_plans
from hogwild_driver.robot import BINS, NEVER, SIGHT_M, bin_middles, horizon_m
from hogwild_driver.scans import MIDDLES, SECTORS, sectors_of
from hogwild_envs.config import SimConfig
from hogwild_envs.profiles import Profile
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, Ints, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.encodings import RANGES
from hogwild_envs.sim.mapping import ByteRows
from hogwild_envs.sim.planning.costmap import (
    Costmaps,
    begin_map,
    clear_ray,
    follow_robot,
    mark_obstacle,
    new_costmaps,
    plan_route,
    route_point,
    show_route,
)
from hogwild_envs.sim.planning.movers import Movers, forget_movers, new_movers, show_threats, track_movers
from hogwild_envs.sim.robots.commands import (
    COMMANDS,
    command_set,
    fill_contact_times,
    turn_scale,
)
from hogwild_envs.sim.robots.footprint import (
    Pose,
    footprint_of,
    from_frame,
    moved_pose,
    to_frame,
)
from hogwild_envs.sim.robots.lidar import beam_angles
from hogwild_envs.sim.sensors import Observation, Sensor

TRACK = np.dtype(
    [
        ("steps", np.int64),
        *((name, np.float64) for name in ("x", "y", "heading_rad")),  # by dead reckoning, from the start
        *((name, np.float64) for name in ("goal_x", "goal_y", "speed", "turn")),
    ]
)
Tracks = Annotated[NDArray[np.void], numba.from_dtype(TRACK)[::1]]


class _Derived(Sensor):
    def __init__(self, name: str, box: tuple[float, float, int], meaning: str) -> None:
        self.name, self._box, self._meaning = name, box, meaning

    def space(self, config: SimConfig) -> spaces.Box:
        low, high, size = self._box
        return spaces.Box(low, high, (size,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        return {"meaning": self._meaning}


GAPS = _Derived(
    "gaps",
    (0, SIGHT_M, SECTORS // 2),
    "Metres from the footprint to the nearest return, in equal sectors anticlockwise from ahead.",
)
GAPS.features = RANGES
ARCS = _Derived("arcs", (-1, 1, COMMANDS), "How soon each command would end in contact: -1 now, 1 never.")
THREATS = _Derived(
    "threats",
    (0, 20, COMMANDS),
    "How near each command would come to anything that moves: 0 is safe, and more is worse.",
)
ROUTE = _Derived(
    "route", (-2, 20, FEATURES), "Directions along the route on the robot's own map, and its cost."
)
SPEEDS = _Derived(
    "speeds", (-20, 20, 6), "The measured speeds and the last two commands, over the largest command."
)
DERIVED_SENSORS: tuple[Sensor, ...] = (GAPS, ARCS, THREATS, ROUTE, SPEEDS)


@dataclass(frozen=True, eq=False)
class Percepts(Bundle):
    """For a batch of robots of one profile."""

    period_s: float
    speed_scale: float
    turn_scale: float
    lidar_x: float
    lidar_y: float
    min_range_m: float
    remembered_m: float
    sight_m: float
    horizon_m: float
    plan_every: int
    beam_sectors: Ints
    beams: DoubleRows  # unit vectors in the base's frame
    middles: DoubleRows  # the same for the sectors
    extents_m: Doubles  # from the lidar to the footprint's edge, along each sector
    is_covered: Flags  # by any beam
    contact_times: ByteRows  # [SECTORS * BINS, 32]
    maps: Costmaps
    movers: Movers
    tracks: Tracks
    ranges_m: SingleRows  # the least in each sector, or infinity
    points: DoubleRows  # [robots * SECTORS, 2]: where those are, in the base's frame
    # Scratch, for one thread:
    earlier: DoubleRows
    nearest_beams: Ints
    soonest: ByteRows
    # The observations:
    gaps: SingleRows
    arcs: SingleRows
    threats: SingleRows
    route: SingleRows
    speeds: SingleRows
    goal: SingleRows


def new_percepts(profile: Profile, readings: Observation) -> Percepts:
    base, lidar, size = profile.base, profile.lidar, len(readings["goal"])
    angles_rad = beam_angles(lidar)
    beam_sectors = sectors_of(angles_rad)
    is_covered = np.isin(np.arange(SECTORS), beam_sectors)
    extents_m, contact_times = _tables(profile)
    return Percepts(
        period_s=base.period_s,
        speed_scale=base.max_speed_m_s,
        turn_scale=turn_scale(base),
        lidar_x=lidar.x_m,
        lidar_y=lidar.y_m,
        min_range_m=lidar.min_range_m,
        remembered_m=remembered_m(lidar.min_range_m, is_covered),
        sight_m=lidar.sight_m,
        horizon_m=horizon_m(base.max_speed_m_s),
        plan_every=steps_between_plans(base.max_speed_m_s * base.period_s),
        beam_sectors=beam_sectors,
        beams=np.stack([np.cos(angles_rad), np.sin(angles_rad)], 1),
        middles=np.stack([MIDDLES.real, MIDDLES.imag], 1),
        extents_m=extents_m,
        is_covered=is_covered,
        contact_times=contact_times,
        maps=new_costmaps(size, base.half_width_m),
        movers=new_movers(size, base.period_s, base.reach_m + PERSON_RADIUS_M, command_set(base)),
        tracks=np.zeros(size, TRACK),
        ranges_m=np.zeros((size, SECTORS), np.float32),
        points=np.zeros((size * SECTORS, 2)),
        earlier=np.zeros((SECTORS, 2)),
        nearest_beams=np.zeros(SECTORS, np.int64),
        soonest=np.zeros((1, 32), np.uint8),
        **{name: readings[name] for name in (*(sensor.name for sensor in DERIVED_SENSORS), "goal")},
    )


@functools.lru_cache(8)
def _tables(profile: Profile) -> tuple[Doubles, ByteRows]:
    base, lidar = profile.base, complex(profile.lidar.x_m, profile.lidar.y_m)
    extents_m = Footprint(base.radius_m, base.footprint_m).extents(lidar, MIDDLES)
    points = bin_middles(lidar, extents_m, base.max_speed_m_s).view(float).reshape(-1, 2)
    horizon_s = horizon_m(base.max_speed_m_s) / base.max_speed_m_s
    times = np.full((len(points), 32), NEVER, np.uint8)
    fill_contact_times(footprint_of(base), command_set(base), horizon_s, points, times)
    return extents_m, times


@lean_kernel
def perceive(
    percepts: Percepts,
    row: int,
    scan_m: Singles,
    goal: tuple[float, float],
    velocity: tuple[float, float],
    command: tuple[float, float],
) -> None:
    """Write a robot's observations. `goal` is ahead and to the left, and `command` is the last one sent.

    A beam that has no valid return is infinite. The row's `steps` is 0 at the start of an episode.
    """
    track, speeds, (speed, turn) = percepts.tracks[row], percepts.speeds[row], velocity
    ahead_m = (track.speed + speed) / 2 * percepts.period_s
    turn_rad = (track.turn + turn) / 2 * percepts.period_s
    if not track.steps:
        track.x = track.y = track.heading_rad = ahead_m = turn_rad = 0.0
        speeds.fill(0)
        percepts.ranges_m[row].fill(np.inf)
        forget_movers(percepts.movers, row)
        begin_map(percepts.maps, row, goal[0], goal[1])
    pose = track.x, track.y, math.cos(track.heading_rad), math.sin(track.heading_rad)
    if track.steps:
        turn_rad += _missed_turn(track, moved_pose(pose, ahead_m, 0.0, turn_rad), goal)
    pose = moved_pose(pose, ahead_m, 0.0, turn_rad)
    track.x, track.y, track.heading_rad = pose[0], pose[1], track.heading_rad + turn_rad
    track.goal_x, track.goal_y = from_frame(pose, goal[0], goal[1])
    track.speed, track.turn = speed, turn

    _remember_hidden_points(percepts, row, moved_pose((0.0, 0.0, 1.0, 0.0), ahead_m, 0.0, turn_rad))
    _pool(percepts, row, scan_m)
    _show_surroundings(percepts, row)
    track_movers(percepts.movers, row, percepts.ranges_m[row], percepts.points[row * SECTORS :], pose)
    show_threats(percepts.movers, row, pose, percepts.threats[row])
    _update_map(percepts, row, pose)
    show_route(percepts.maps, row, pose, track.goal_x, track.goal_y, percepts.route[row])
    percepts.goal[row, 0], percepts.goal[row, 1] = math.hypot(goal[0], goal[1]), math.atan2(goal[1], goal[0])
    speeds[4], speeds[5] = speeds[2], speeds[3]
    speeds[0], speeds[1] = speed / percepts.speed_scale, turn / percepts.turn_scale
    speeds[2], speeds[3] = command[0] / percepts.speed_scale, command[1] / percepts.turn_scale
    track.steps += 1


@lean_kernel
def _missed_turn(track: Any, pose: Pose, goal: tuple[float, float]) -> float:
    """A distant goal is a landmark, whose bearing shows what dead reckoning has got wrong."""
    x, y = to_frame(pose, track.goal_x, track.goal_y)
    missed_rad = math.atan2(y * goal[0] - x * goal[1], x * goal[0] + y * goal[1])
    return missed_rad * (x * x + y * y) / (x * x + y * y + LANDMARK_M**2) * (abs(missed_rad) < MOVED_RAD)


@lean_kernel
def _remember_hidden_points(percepts: Percepts, row: int, moved: Pose) -> None:
    """Start a new scan with the near points of the last that the lidar can no longer see."""
    ranges_m, points, count = percepts.ranges_m[row], percepts.points[row * SECTORS :], 0
    for sector in range(SECTORS):
        if ranges_m[sector] < percepts.remembered_m:
            earlier = percepts.earlier[count]
            earlier[0], earlier[1] = to_frame(moved, points[sector, 0], points[sector, 1])
            count += 1
    ranges_m.fill(np.inf)
    for k in range(count):
        x, y = percepts.earlier[k, 0], percepts.earlier[k, 1]
        dx, dy = x - percepts.lidar_x, y - percepts.lidar_y
        sector = math.floor(math.atan2(np.float32(dy), np.float32(dx)) * (SECTORS / (2 * math.pi))) % SECTORS
        range_m = math.sqrt(dx * dx + dy * dy)
        is_hidden = range_m < percepts.min_range_m + HIDDEN_M or not percepts.is_covered[sector]
        # One that is inside the footprint was a passer-by, or has drifted there.
        if is_hidden and percepts.extents_m[sector] < range_m < ranges_m[sector]:
            ranges_m[sector], points[sector, 0], points[sector, 1] = range_m, x, y


@lean_kernel
def _pool(percepts: Percepts, row: int, scan_m: Singles) -> None:
    ranges_m, points, nearest = (
        percepts.ranges_m[row],
        percepts.points[row * SECTORS :],
        percepts.nearest_beams,
    )
    nearest.fill(-1)
    for beam in range(len(scan_m)):
        own = np.uint64(percepts.beam_sectors[beam])
        nearest[own] = beam if scan_m[beam] < ranges_m[own] else nearest[own]
        ranges_m[own] = min(ranges_m[own], scan_m[beam])
    for sector in range(SECTORS):
        if ranges_m[sector] > percepts.sight_m:
            ranges_m[sector] = np.inf
        elif nearest[sector] >= 0:
            points[sector, 0] = percepts.lidar_x + ranges_m[sector] * percepts.beams[nearest[sector], 0]
            points[sector, 1] = percepts.lidar_y + ranges_m[sector] * percepts.beams[nearest[sector], 1]


@lean_kernel
def _show_surroundings(percepts: Percepts, row: int) -> None:
    gaps, soonest = percepts.gaps[row], percepts.soonest[0]
    gaps.fill(SIGHT_M)
    soonest.fill(NEVER)
    for sector in range(SECTORS):
        range_m = min(percepts.ranges_m[row, sector], percepts.sight_m)
        gap_m = max(range_m - percepts.extents_m[sector], 0.0)
        gaps[sector >> 1] = min(gaps[sector >> 1], gap_m)
        if gap_m < percepts.horizon_m and range_m < percepts.sight_m:
            times = percepts.contact_times[sector * BINS + int(BINS * math.sqrt(gap_m / percepts.horizon_m))]
            for command in range(32):
                soonest[command] = min(soonest[command], times[command])
    for command in range(COMMANDS):
        percepts.arcs[row, command] = 2 * np.sqrt(np.float32(soonest[command]) / np.float32(NEVER)) - 1


@lean_kernel
def _update_map(percepts: Percepts, row: int, pose: Pose) -> None:
    """Every scan adds obstacles. Those before a new route also clear what they see through."""
    maps, track, ranges_m = percepts.maps, percepts.tracks[row], percepts.ranges_m[row]
    is_due = track.steps % percepts.plan_every == 0
    if is_due:
        follow_robot(maps, row, track.x, track.y, track.goal_x, track.goal_y)
        x, y = from_frame(pose, percepts.lidar_x, percepts.lidar_y)
        for sector in range(SECTORS):
            if percepts.is_covered[sector]:
                turned = 0.0, 0.0, pose[2], pose[3]
                dx, dy = from_frame(turned, percepts.middles[sector, 0], percepts.middles[sector, 1])
                clear_ray(maps, row, x, y, dx, dy, min(ranges_m[sector], percepts.sight_m))
    for sector in range(SECTORS):
        if percepts.is_covered[sector] and ranges_m[sector] < np.inf:
            point = percepts.points[row * SECTORS + sector]
            x, y = from_frame(pose, point[0], point[1])
            mark_obstacle(maps, row, x, y)
    if is_due:
        plan_route(maps, row, track.x, track.y, track.goal_x, track.goal_y)


@lean_kernel
def route_ahead(percepts: Percepts, row: int, out: DoubleRows) -> int:
    """Write what is left of the route, in the base's frame, and return how many points that is."""
    track, notes = percepts.tracks[row], percepts.maps.notes[row]
    pose = track.x, track.y, math.cos(track.heading_rad), math.sin(track.heading_rad)
    for k in range(notes.points - notes.passed):
        x, y = route_point(percepts.maps, row, k, track.goal_x, track.goal_y)
        out[k, 0], out[k, 1] = to_frame(pose, x, y)
    return notes.points - notes.passed
