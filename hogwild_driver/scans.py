"""Reading a LaserScan as REP 117 and real scanners' drivers give it."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

SECTORS = 128  # around the lidar, anticlockwise from the base's x axis
MIDDLES = np.exp(1j * (np.arange(SECTORS) + 0.5) * math.tau / SECTORS)
WIDEST_STEP_RAD = 2 * math.tau / SECTORS  # between beams; a policy sees the sectors in pairs
MOST_BEAMS = 100_000
SHORT_SIGHT = 0.95  # of what the policy needs, below which a scanner's range will not do


class ScanError(ValueError):
    """A scan is not one that the policy can drive by."""


class Mount(NamedTuple):
    """Where a scanner is on the base."""

    x_m: float = 0.0
    y_m: float = 0.0
    yaw_deg: float = 0.0
    upside_down: bool = False

    @property
    def place(self) -> complex:
        return complex(self.x_m, self.y_m)

    def in_base_frame(self, angles_rad: np.ndarray) -> np.ndarray:
        return math.radians(self.yaw_deg) + (-angles_rad if self.upside_down else angles_rad)


class Lidar(NamedTuple):
    """What a policy was trained with."""

    mount: Mount
    arc_rad: float
    beams: int
    min_range_m: float
    sight_m: float


class Sweep(NamedTuple):
    """The beams of a scan, in the scanner's frame."""

    first_rad: float
    step_rad: float
    beams: int

    @property
    def angles_rad(self) -> np.ndarray:
        return self.first_rad + self.step_rad * np.arange(self.beams)


class Beams(NamedTuple):
    sweep: Sweep
    ranges_m: np.ndarray  # infinite where a beam has failed
    min_range_m: float
    max_range_m: float
    is_clear: bool  # some beam reads exactly `range_max`, by which simulators mean that nothing is there
    has_infinity: bool  # some beam reads +inf


class Returns(NamedTuple):
    """The nearest in each sector."""

    ranges_m: np.ndarray  # from the lidar; infinite where there is none
    places: np.ndarray  # in the base's frame
    is_covered: np.ndarray  # by any beam
    min_range_m: float
    max_range_m: float
    is_clear: bool
    has_infinity: bool


def read_scan(scan: Any) -> Beams:
    """0, NaN, +inf and all else that is out of range have failed. -inf is an obstacle at `range_min`."""
    try:
        ranges_m = np.array(scan.ranges, np.float32)
        first, step = float(scan.angle_min), float(scan.angle_increment)
        least_m, most_m = float(getattr(scan, "range_min", 0)), float(getattr(scan, "range_max", math.inf))
    except (AttributeError, TypeError, ValueError) as error:
        raise ScanError(f"A scan needs the fields of a LaserScan, as numbers: {error}") from None
    if ranges_m.ndim != 1 or len(ranges_m) > MOST_BEAMS:
        raise ScanError(f"The ranges have the shape {ranges_m.shape}; give one list of up to {MOST_BEAMS:,}.")
    count = len(ranges_m)
    if count and not (abs(first) < 2.1 * math.tau and abs(step) * (count - 1) < 1.5 * math.tau):
        raise ScanError(f"The scan has {count} beams from {first:g} in steps of {step:g}; give radians.")
    if count and not 0 <= least_m < most_m:
        raise ScanError(f"The scan's range_min is {least_m:g} and its range_max {most_m:g}; mend its driver.")
    with np.errstate(invalid="ignore"):  # older numpy warns of comparing NaN
        is_valid = (ranges_m > 0) & (ranges_m >= np.float32(least_m)) & (ranges_m < np.float32(most_m))
    is_clear = most_m < math.inf and bool((ranges_m == np.float32(most_m)).any())
    failed_m = np.where(ranges_m == -np.inf, np.float32(max(least_m, 1e-3)), np.float32(np.inf))
    read_m, has_infinity = np.where(is_valid, ranges_m, failed_m), bool((ranges_m == np.inf).any())
    return Beams(Sweep(first, step, count), read_m, least_m, most_m, is_clear, has_infinity)


def sectors_of(angles_rad: np.ndarray) -> np.ndarray:
    """A beam on a border is in the later sector, even after a message has rounded its angle."""
    return np.floor(angles_rad / math.tau * SECTORS + 1e-4).astype(np.int64) % SECTORS


def nearest_returns(scan: Any, lidar: Lidar) -> Returns | None:
    """None for a scan without beams. Raises ScanError if it does not cover what `lidar` does."""
    sweep, ranges_m, least_m, most_m, is_clear, has_infinity = read_scan(scan)
    if not sweep.beams:
        return None
    members, directions, is_covered = _sector_beams(sweep, lidar)
    if most_m < SHORT_SIGHT * lidar.sight_m:
        raise ScanError(
            f"The scan reaches {most_m:g} m, and the policy needs {lidar.sight_m:g} m. "
            "Set lidar.max_range_m in the robot's profile, and export again."
        )
    beams = members[np.arange(SECTORS), ranges_m[members].argmin(axis=1)]
    nearest_m = np.where(is_covered, ranges_m[beams], np.inf).astype(np.float64)
    places = lidar.mount.place + np.where(nearest_m < np.inf, nearest_m, 0.0) * directions[beams]
    return Returns(
        nearest_m, places, is_covered, max(least_m, lidar.min_range_m), most_m, is_clear, has_infinity
    )


@functools.lru_cache(maxsize=8)
def _sector_beams(sweep: Sweep, lidar: Lidar) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sector's beams, with the last repeated to fill its row; the beams' directions; which have any.

    Beams beyond the profile's arc are left out, as they often see the robot itself.
    """
    own_rad = _wrapped(sweep.angles_rad)
    used = np.flatnonzero(np.abs(own_rad) <= lidar.arc_rad / 2 + 1e-5)
    used = used[np.argsort(own_rad[used], kind="stable")]
    _check_coverage(own_rad[used], sweep, lidar)
    angles_rad = lidar.mount.in_base_frame(own_rad)
    sectors = sectors_of(angles_rad[used])
    counts = np.bincount(sectors, minlength=SECTORS)
    ends = np.cumsum(counts)[:, None]
    ranks = np.minimum(ends - counts[:, None] + np.arange(counts.max()), ends - 1)
    return used[np.argsort(sectors, kind="stable")][ranks], np.exp(1j * angles_rad), counts > 0


def _check_coverage(sorted_rad: np.ndarray, sweep: Sweep, lidar: Lidar) -> None:
    half_rad = lidar.arc_rad / 2
    edges = np.concatenate([[-half_rad], sorted_rad, [half_rad]])
    if lidar.arc_rad >= math.tau - 1e-6 and len(sorted_rad):
        edges = np.append(sorted_rad, sorted_rad[0] + math.tau)
    hole = int(np.diff(edges).argmax())
    if edges[hole + 1] - edges[hole] > 1.01 * max(WIDEST_STEP_RAD, lidar.arc_rad / (lidar.beams - 1)):
        start, end = np.degrees(edges[hole : hole + 2])
        raise ScanError(
            f"The scan's {sweep.beams} beams leave out {start:.0f}° to {end:.0f}° of the scanner's frame, "
            f"and the policy needs {math.degrees(lidar.arc_rad):.0f}° around its x axis. Give it the whole "
            "scan, or set lidar.arc_deg and lidar.beams in the robot's profile and train for that."
        )


def ranges_at(scan: Any, angles_rad: Any, mount: Mount = Mount()) -> np.ndarray:  # noqa: B008 (a tuple)
    """What rays at these angles from the base's centre would read, for a policy that is not a robot's.

    Each takes the valid beam that is nearest to it, but none that is nearer to another ray, as that would
    paint a wall across a doorway. With no such beam it is infinite.
    """
    (sweep, ranges_m, *_), rays_rad = read_scan(scan), np.asarray(angles_rad, float)[:, None]
    beams_rad, is_valid = mount.in_base_frame(sweep.angles_rad), ranges_m < np.inf
    if not is_valid.any():
        raise ScanError("The scan has no valid return.")
    step_rad = abs(sweep.step_rad)
    unseen = np.abs(_wrapped(beams_rad - rays_rad)).min(axis=1) > min(step_rad, WIDEST_STEP_RAD)
    if unseen.any():
        raise ScanError(
            f"The scan has no beam near {math.degrees(rays_rad[unseen].item(0)):.0f}° from ahead."
        )
    places = mount.place + ranges_m[is_valid] * np.exp(1j * beams_rad[is_valid])
    width_rad = max(step_rad, np.abs(_wrapped(np.diff(rays_rad[:, 0]))).max(initial=0.0))
    apart_rad = np.abs(_wrapped(np.angle(places) - rays_rad))
    is_near = apart_rad.min(axis=1) <= width_rad / 2 + 1e-6
    return np.where(is_near, np.abs(places)[apart_rad.argmin(axis=1)], np.inf)


def _wrapped(angles_rad: np.ndarray) -> np.ndarray:
    return (angles_rad + math.pi) % math.tau - math.pi
