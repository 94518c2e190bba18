"""The fields of ROS messages, as dicts. The odometry frame is turned and shifted from the scene's."""

import cmath

from hogwild_driver.geometry import Pose
from onboard.driving import believed, sensed

ODOM = Pose(3 - 2j, cmath.rect(1, 2.0))  # in the scene, which is the frame "map"


def header(frame, stamp_s=0.0):
    return {"frame_id": frame, "stamp": stamp_s}


def parts(pose, names=("position", "orientation")):
    half = cmath.sqrt(pose.facing)
    place = {"x": pose.place.real, "y": pose.place.imag, "z": 0.0}
    return dict(zip(names, (place, {"x": 0.0, "y": 0.0, "z": half.imag, "w": half.real}), strict=True))


def goal(frame, place):
    return {"header": header(frame), "pose": parts(Pose(complex(place)))}


def path(frame, places):
    return {"header": header(frame), "poses": [goal(frame, place) for place in places]}


def tf(parent, child, pose):
    transform = parts(pose, ("translation", "rotation"))
    return {"transforms": [{"header": header(parent), "child_frame_id": child, "transform": transform}]}


def in_odom(pose):
    return Pose(ODOM.to_frame(pose.place), pose.facing / ODOM.facing)


def odom(run, stamp_s):
    speed, turn = sensed(run)[2]
    return {
        "header": header("odom", stamp_s),
        "child_frame_id": "base_link",
        "pose": {"pose": parts(in_odom(believed(run)))},
        "twist": {"twist": {"linear": {"x": speed}, "angular": {"z": turn}}},
    }


def scan(run, stamp_s):
    own = sensed(run)[0]
    return vars(own) | {"header": header("laser", stamp_s), "ranges": own.ranges.tolist()}
