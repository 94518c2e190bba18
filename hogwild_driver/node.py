"""The driver among ROS's messages. A scan sets off each command, and a watchdog halts when none comes."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hogwild_driver.frames import Frames, matrix, plain
from hogwild_driver.progress import GIVES_UP_S
from hogwild_driver.ros import LATCHED, RELIABLE, SENSOR, Client, message_type
from hogwild_driver.scans import ScanError

if TYPE_CHECKING:
    from hogwild_driver.driver import Driver

STALE_S, STALE_PERIODS = 0.35, 2.0  # the age at which a message is too old is the longer of these
OTHER_CLOCK_S = 3600.0  # a stamp that is further than this from now is not from our clock
PATIENCE_S = 2.0  # for a transform, and for a gap in the data that dead reckoning can bridge
SAME_GOAL_M = 0.3
MOUNT_M, MOUNT_DEG = 0.1, 10.0  # by which tf may differ from the profile
HALTS, WATCH_S = 3, 0.02  # a halt is sent more than once, as one may be lost
CALM = "idle", "driving", "braking", "arrived"


class Reading(NamedTuple):
    message: Any
    stamp_s: float  # or else when it came
    came_s: float
    late_s: float  # its age when it came, if it was stamped by our clock


class Trip(NamedTuple):
    frame: str
    points: np.ndarray  # [N, 4], homogeneous; the last is the goal

    def ends_as(self, other: Trip | None) -> bool:
        if other is None or other.frame != self.frame:
            return False
        return math.dist(other.points[-1], self.points[-1]) < SAME_GOAL_M


class Node:
    def __init__(self, driver: Driver, ros: Client, *, stamped: bool = False) -> None:
        self._driver, self._ros, self._frames = driver, ros, Frames()
        self._stale_s = max(STALE_S, STALE_PERIODS * driver.period_s)
        self._readings: dict[str, Reading] = {}
        self._asked: tuple[Trip, float] | None = None  # and when, until it is accepted or refused
        self._trip: Trip | None = None
        self._abandoned: Trip | None = None
        self._driven_s: float | None = None  # the stamp of the scan of the last command
        self._active_s = 0.0  # when the driver last ran, or the goal came
        self._sent_s, self._halts, self._status = -math.inf, 0, ""
        self._twist = "geometry_msgs/TwistStamped" if stamped else "geometry_msgs/Twist"
        self._publish_twist = ros.publisher("cmd_vel", self._twist, RELIABLE)
        self._publish_status = ros.publisher("~status", "std_msgs/String", LATCHED)
        ros.subscribe("scan", "sensor_msgs/LaserScan", self._on_scan, SENSOR)
        ros.subscribe("odom", "nav_msgs/Odometry", lambda odom: self._keep("odom", odom), SENSOR)
        for topic in ros.goal_topics:
            ros.subscribe(topic, "geometry_msgs/PoseStamped", lambda goal: self._ask(goal, [goal]), RELIABLE)
        ros.subscribe("path", "nav_msgs/Path", lambda path: self._ask(path, path.poses), RELIABLE)
        ros.subscribe("~cancel", "std_msgs/Empty", lambda _: self._end("idle"), RELIABLE)
        with suppress(ImportError):  # then goals in other frames are refused
            kind = "tf2_msgs/TFMessage"
            ros.subscribe("/tf", kind, lambda message: self._frames.add(message, self._now_s), RELIABLE)
            ros.subscribe("/tf_static", kind, lambda message: self._frames.add(message, math.inf), LATCHED)
        self._say("idle")

    @property
    def _now_s(self) -> float:
        return self._ros.seconds(self._ros.now())

    def run(self) -> None:
        """Until `stopping` is set, or something fails. It halts the robot either way."""
        try:
            while not self._ros.stopping.is_set():
                self._ros.spin(WATCH_S)
                self.watch()
        finally:
            for _ in range(HALTS):
                self._send(0.0, 0.0)
                time.sleep(0.05)
            self._ros.close()

    def watch(self) -> None:
        if self._asked:
            self._consider(*self._asked)
        if abs(self._now_s - self._sent_s) < self._driver.period_s:
            return
        if self._trip and (lack := self._lack("odom") or self._lack("scan")):
            self._pause(lack)
        elif not self._trip and self._halts:  # after these it is silent, so that another node may drive
            self._halts -= 1
            self._send(0.0, 0.0)

    def _keep(self, topic: str, message: Any) -> bool:
        """Returns whether it is new."""
        now_s, stamp_s = self._now_s, self._ros.seconds(message.header.stamp)
        if topic in self._readings and stamp_s == self._readings[topic].stamp_s:
            return False
        late_s = now_s - stamp_s if stamp_s and abs(now_s - stamp_s) < OTHER_CLOCK_S else 0.0
        self._readings[topic] = Reading(message, stamp_s or now_s, now_s, late_s)
        return True

    def _lack(self, topic: str) -> str:
        if topic not in self._readings:
            return f"no {topic}: none has come"
        if abs(self._now_s - self._readings[topic].came_s) > self._stale_s:
            return f"no {topic}: none has come for {self._stale_s:g} s"
        if self._readings[topic].late_s > self._stale_s:
            return f"no {topic}: its stamps are over {self._stale_s:g} s old; check that the clocks agree"
        return ""

    def _ask(self, message: Any, poses: list[Any]) -> None:
        if not poses:
            return self._end("idle")
        frame = plain(message.header.frame_id or poses[0].header.frame_id)
        places = [pose.pose.position for pose in poses]
        points = np.array([(place.x, place.y, place.z, 1.0) for place in places])
        if not frame or any(plain(pose.header.frame_id) not in ("", frame) for pose in poses):
            return self._end("refused: a goal or a path needs one frame_id")
        if not np.isfinite(points).all():
            return self._end("refused: the goal or the path has a number that is not finite")
        self._asked = Trip(frame, points), self._now_s

    def _consider(self, trip: Trip, asked_s: float) -> None:
        """A goal in one of the robot's own frames is fixed where it now is."""
        lack, has_odom = self._lack("odom"), "odom" in self._readings
        to_base = self._to_base(trip.frame) if has_odom else None
        if to_base is None or lack:
            if abs(self._now_s - asked_s) > PATIENCE_S:
                self._end(
                    f"refused: {self._unreachable(trip.frame) if has_odom and to_base is None else lack}"
                )
            elif self._trip:
                self._end("idle")
                self._asked = trip, asked_s
            return
        odom, base = self._odom_frames()
        link = self._frames.between(trip.frame, base)
        from_odom = self._to_base(odom)
        if link and link[0] not in self._frames.ancestors(odom) and from_odom is not None:
            trip = Trip(odom, trip.points @ np.linalg.solve(from_odom, to_base).T)
        self._asked = None
        # A planner sends its path again and again. That neither wipes the robot's map nor undoes giving up.
        if len(trip.points) > 1 and trip.ends_as(self._abandoned):
            return
        if not trip.ends_as(self._trip):
            self._driven_s, self._active_s = None, self._now_s
        self._trip, self._abandoned = trip, None

    def _odom_frames(self) -> tuple[str, str]:
        odom = self._readings["odom"].message
        return plain(odom.header.frame_id) or "odom", plain(odom.child_frame_id) or "base_link"

    def _to_base(self, frame: str) -> np.ndarray | None:
        """Where tf has the odometry, that counts, as it may be a filtered one. It has to be as fresh."""
        (odom, base), pose = self._odom_frames(), self._readings["odom"].message.pose.pose
        frames, since_s = self._frames, self._now_s - PATIENCE_S
        if frames.between(odom, base) and not frames.between(odom, base, self._now_s - self._stale_s):
            return None
        if link := frames.between(frame, base, since_s):
            return link[1]
        link = frames.between(frame, odom, since_s)
        return link and np.linalg.solve(matrix(pose.position, pose.orientation), link[1])

    def _unreachable(self, frame: str) -> str:
        odom, base = self._odom_frames()
        if self._frames.between(frame, base):
            return f"tf's transform from {frame!r} to {base!r} has stopped coming"
        return f"tf has no transform from {frame!r}; publish one, or give goals in {odom!r} or {base!r}"

    def _on_scan(self, scan: Any) -> None:
        earlier = self._readings.get("scan")
        if not self._keep("scan", scan) or not self._trip or self._lack("scan") or self._lack("odom"):
            return
        stamp_s, period_s = self._readings["scan"].stamp_s, self._driver.period_s
        elapsed_s = math.inf if self._driven_s is None else stamp_s - self._driven_s
        if earlier and 0 < elapsed_s < period_s - (stamp_s - earlier.stamp_s) / 2:
            return  # the next scan is nearer to the time
        if (to_base := self._to_base(self._trip.frame)) is None:
            return self._pause(f"no tf: {self._unreachable(self._trip.frame)}")
        if not 0 < elapsed_s < PATIENCE_S:  # a new goal, or too long a gap for dead reckoning
            self._driver.reset()
            elapsed_s = period_s
        twist, path = self._readings["odom"].message.twist.twist, self._trip.points @ to_base[:2].T
        try:
            self._check_mount(plain(scan.header.frame_id))
            velocity = twist.linear.x, twist.angular.z
            self._send(*self._driver.command(scan, velocity=velocity, path=path, elapsed_s=elapsed_s))
        except ScanError as error:
            return self._pause(f"bad scan: {error}")
        self._driven_s, self._active_s, status = stamp_s, self._now_s, self._driver.status
        if status in ("arrived", "gave up"):
            self._end(status)
        else:
            self._say(
                f"{status}: it has no valid return, or is not changing" if status == "no scan" else status
            )

    def _check_mount(self, frame: str) -> None:
        link, mount = self._frames.between(frame, self._odom_frames()[1]), self._driver.robot.lidar.mount
        if link is None:
            return
        x_m, y_m, upside_down = link[1][0, 3], link[1][1, 3], bool(link[1][2, 2] < 0)
        yaw_deg = math.degrees(math.atan2(link[1][1, 0], link[1][0, 0]))
        is_turned = abs(math.remainder(yaw_deg - mount.yaw_deg, 360)) > MOUNT_DEG
        if is_turned or upside_down != mount.upside_down or abs(complex(x_m, y_m) - mount.place) > MOUNT_M:
            raise ScanError(
                f"tf has the scanner at x_m = {x_m:.3f}, y_m = {y_m:.3f}, yaw_deg = {yaw_deg:.0f}, "
                f"upside_down = {str(upside_down).lower()}. Put that under [lidar] in the robot's profile, "
                "and export again."
            )

    def _pause(self, status: str) -> None:
        """Not for ever: nobody expects a robot that has stood for long to set off by itself."""
        if self._now_s - self._active_s > GIVES_UP_S:
            return self._end("gave up")
        self._send(0.0, 0.0)
        self._say(status)

    def _end(self, status: str) -> None:
        if self._trip:
            self._send(0.0, 0.0)
            self._halts = HALTS
        self._abandoned = self._trip if status == "gave up" else None
        self._trip = self._asked = None
        self._status = ""  # each goal gets an answer
        self._say(status)

    def _send(self, linear: float, angular: float) -> None:
        message, self._sent_s = message_type(self._twist)(), self._now_s
        twist = getattr(message, "twist", message)
        twist.linear.x, twist.angular.z = float(linear), float(angular)
        if twist is not message:
            message.header.stamp = self._ros.now()
            message.header.frame_id = self._odom_frames()[1] if "odom" in self._readings else ""
        self._publish_twist(message)

    def _say(self, status: str) -> None:
        if status != self._status:
            if {status, self._status} != {"driving", "braking"}:
                self._ros.log(status, status not in CALM)
            self._status = status
            self._publish_status(message_type("std_msgs/String")(data=status))
