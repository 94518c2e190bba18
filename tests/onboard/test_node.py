"""The node's decisions, with a stand-in for ROS whose clock the test sets."""

import cmath
import json
import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from envs.plans import box, room
from envs.robots import profile, trips
from hogwild_driver import node
from hogwild_driver.frames import matrix
from hogwild_driver.geometry import Pose
from onboard import messages
from onboard.driving import HALT, believed
from onboard.messages import ODOM


def message(fields):
    return json.loads(json.dumps(fields), object_hook=lambda table: SimpleNamespace(**table))


class FakeRos:
    goal_topics = ("goal_pose",)

    def __init__(self, driver):
        self.run = trips(room(objects=[box(3, 2)]), (1, 1), 0.5, (7.5, 5.5), profile(ideal=False))
        self.now_s, self.callbacks, self.commands, self.statuses = 5000.0, {}, [], []
        self.stopping, self.driver = threading.Event(), driver
        self.node = node.Node(driver, self)

    def subscribe(self, topic, kind, callback, quality):
        self.callbacks[topic] = callback

    def publisher(self, topic, kind, quality):
        if topic == "cmd_vel":
            return lambda twist: self.commands.append((twist.linear.x, twist.angular.z))
        return lambda status: self.statuses.append(status.data)

    def now(self):
        return self.now_s

    def seconds(self, stamp):
        return stamp

    def log(self, text, is_warning):
        assert is_warning == (text not in ("idle", "driving", "braking", "arrived"))

    def close(self):
        self.commands.append("closed")

    def tell(self, topic, fields):
        self.callbacks[topic](message(fields))
        self.node.watch()

    def steps(self, count=1, *, topics=("odom", "scan"), stamp=lambda now_s: now_s):
        for _ in range(count):
            self.now_s += 0.2001
            for topic in topics:
                self.callbacks[topic](message(getattr(messages, topic)(self.run, stamp(self.now_s))))
            self.node.watch()
            self.run.step([self.commands[-1] if self.commands else HALT])

    def set_off(self, frame="odom", place=ODOM.to_frame(5 + 4j)):  # noqa: B008
        self.steps()
        self.tell("goal_pose", messages.goal(frame, place))
        self.steps(5)

    @property
    def place(self):
        return self.run.poses()[0, :2] @ (1, 1j)


@pytest.fixture
def ros(driver, monkeypatch):
    def blank(**fields):
        return SimpleNamespace(linear=SimpleNamespace(), angular=SimpleNamespace(), **fields)

    monkeypatch.setattr(node, "message_type", lambda _: blank)
    return FakeRos(driver())


def test_it_is_silent_without_a_goal_and_soon_after_arriving(ros):
    ros.steps(5)
    assert ros.commands == []
    ros.set_off()
    ros.steps(180)
    count = len(ros.commands)
    ros.steps(20)
    assert ros.statuses[-1] == "arrived" and ros.commands[count - 4 :] == [HALT] * 4
    assert abs(ros.place - (5 + 4j)) < 0.25


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"topics": ["odom"]}, "no scan"),
        ({"topics": ["scan"]}, "no odom"),
        ({"topics": []}, "no odom"),
        ({"stamp": lambda now_s: now_s - 2}, "no odom"),
        ({"stamp": lambda _: 5001.2}, "no odom"),
    ],
)
def test_it_halts_when_data_stops_or_is_old_and_goes_on_when_it_returns(ros, fault, status):
    ros.set_off()
    assert ros.commands[-1] != HALT
    ros.steps(3, **fault)
    assert ros.commands[-1] == HALT and ros.statuses[-1].startswith(status)
    ros.steps(2)
    assert ros.commands[-1] != HALT and ros.statuses[-1] == "driving"


def test_after_a_long_outage_it_stays_where_it_is(ros):
    ros.set_off()
    ros.steps(310, topics=["odom"])
    ros.steps(5)
    assert ros.commands[-1] == HALT and ros.statuses[-1] == "gave up"


@pytest.mark.parametrize("stamp", [lambda _: 0.0, lambda now_s: now_s - 4990, lambda now_s: now_s + 5])
def test_stamps_from_another_clock_or_from_none_will_do(ros, stamp):
    ros.tell("goal_pose", messages.goal("odom", ODOM.to_frame(1 + 4j)))
    ros.steps(120, stamp=stamp)
    assert ros.statuses[-1] == "arrived"


@pytest.mark.parametrize(("rate_hz", "count"), [(40, 50), (10, 50), (7.7, 39), (5.2, 52), (4.2, 42)])
def test_commands_come_at_about_the_policys_rate_whatever_the_scanners(ros, rate_hz, count):
    ros.set_off()
    before = len(ros.commands)
    for _ in range(round(10 * rate_hz)):
        for _ in range(5):
            ros.now_s += 0.2 / rate_hz
            ros.tell("odom", messages.odom(ros.run, ros.now_s))
        ros.tell("scan", messages.scan(ros.run, ros.now_s - 0.99 / rate_hz))  # stamped at its first beam
    assert len(ros.commands) - before == pytest.approx(count, abs=1)


@pytest.mark.parametrize(("frame", "ahead_m"), [("base_link", 0), ("/base_link", 0), ("camera", 0.3)])
def test_a_goal_in_the_robots_own_frame_stays_where_it_was(ros, frame, ahead_m):
    ros.tell("/tf_static", messages.tf("base_link", "camera", Pose(0.3)))
    ros.set_off(frame, 1 + 2j)
    ros.steps(100)
    assert ros.statuses[-1] == "arrived"
    assert abs(ros.place - Pose(1 + 1j, cmath.rect(1, 0.5)).from_frame(1 + ahead_m + 2j)) < 0.25


def test_a_goal_on_the_map_follows_localisation_and_waits_while_that_is_lost(ros):
    def localised(count, by=0):
        for _ in range(count):
            ros.tell("/tf", messages.tf("map", "odom", Pose(ODOM.place + by, ODOM.facing)))
            ros.steps()

    ros.set_off("map", 2 + 5j)  # before there is a transform
    localised(20)
    ros.steps(15)
    assert ros.statuses[-1].startswith("no tf") and ros.commands[-1] == HALT
    localised(120, by=1)
    assert ros.statuses[-1] == "arrived" and abs(ros.place - (1 + 5j)) < 0.25


def test_the_odometry_of_tf_comes_before_that_of_the_topic(ros):
    ros.tell("goal_pose", messages.goal("odom", 1 + 4j))
    for _ in range(120):
        ros.tell("/tf", messages.tf("odom", "base_link", believed(ros.run)))
        ros.steps()
    assert abs(ros.place - (1 + 4j)) < 0.25
    ros.tell("goal_pose", messages.goal("odom", 1 + 1j))
    ros.steps(3)
    assert ros.commands[-1] == HALT and "has stopped coming" in ros.statuses[-1]


def test_a_planner_cannot_undo_giving_up_but_a_new_goal_can(ros):
    ros.run.step = lambda _: None  # it is held fast
    ros.steps()
    for _ in range(70):
        ros.tell("path", messages.path("odom", [ODOM.to_frame(place) for place in (1 + 1j, 1 + 4j)]))
        ros.steps(5)
    assert ros.statuses[-2:] == ["stuck", "gave up"]
    ros.set_off(place=ODOM.to_frame(1 + 4j))
    assert ros.statuses[-1] == "driving"


@pytest.mark.parametrize(
    ("frame", "place", "cause"),
    [("map", 1, "no transform from 'map'"), ("", 1, "frame_id"), ("odom", math.nan, "not finite")],
)
def test_a_goal_that_is_refused_ends_the_last_one_too(ros, frame, place, cause):
    ros.set_off()
    ros.tell("goal_pose", messages.goal(frame, place))
    assert ros.commands[-1] == HALT
    ros.steps(12)
    assert ros.statuses[-1].startswith("refused") and cause in ros.statuses[-1] and ros.commands[-1] == HALT


@pytest.mark.parametrize(("topic", "fields"), [("~cancel", {}), ("path", messages.path("odom", []))])
def test_a_trip_can_be_cancelled(ros, topic, fields):
    ros.set_off()
    ros.tell(topic, fields)
    ros.steps(2)
    assert ros.commands[-3:] == [HALT] * 3 and ros.statuses[-1] == "idle"


def test_a_path_that_is_sent_again_keeps_the_robots_map(ros):
    ros.set_off()
    for end, is_kept in ((5.1 + 4j, True), (1 + 4j, False)):
        costmap = ros.driver._perception._map
        ros.tell("path", messages.path("odom", [ODOM.to_frame(place) for place in (ros.place, 2 + 4j, end)]))
        ros.steps()
        assert (ros.driver._perception._map is costmap) == is_kept


@pytest.mark.parametrize(
    ("pose", "status"),
    [(Pose(-0.03), "driving"), (Pose(-0.03, 1j), "yaw_deg = 90"), (Pose(0.2), "x_m = 0.200")],
)
def test_a_scanner_that_tf_puts_elsewhere_is_refused(ros, pose, status):
    ros.tell("/tf_static", messages.tf("base_link", "laser", pose))
    ros.set_off()
    assert status in ros.statuses[-1] and (ros.commands[-1] == HALT) == (status != "driving")


def test_a_scan_that_does_not_cover_the_arc_halts_it(ros):
    ros.set_off()
    ros.now_s += 0.2
    ros.tell("scan", messages.scan(ros.run, ros.now_s) | {"ranges": [1.0] * 90})
    assert ros.statuses[-1].startswith("bad scan") and ros.commands[-1] == HALT


def test_it_halts_if_it_fails(ros):
    ros.set_off()
    ros.spin = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        ros.node.run()
    assert ros.commands[-2:] == [HALT, "closed"]


def test_a_quaternion_becomes_scipys_matrix():
    for rotation in Rotation.random(10, random_state=0):
        turned = matrix(
            message({"x": 1, "y": 2, "z": 3}), message(dict(zip("xyzw", 2 * rotation.as_quat(), strict=True)))
        )
        assert turned[:3] == pytest.approx(np.c_[rotation.as_matrix(), [1, 2, 3]])
