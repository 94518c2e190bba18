"""A furnished flat whose questions are known, and a comparison of question splits."""

import dataclasses

import numpy as np
import pytest

from envs.plans import room
from hogwild_envs.scenes.scene import Room, SceneObject


def thing(category, x, y, room, *, colour="", size=1.0, bottom=0.0, top=0.8, support=-1):
    return SceneObject(
        category=category,
        centre=(x, y),
        size_m=(size, size),
        yaw_rad=0.0,
        bottom_m=bottom,
        top_m=top,
        colour_name=colour,
        room=room,
        support=support,
    )


def flat():
    """20 m by 4 m: a kitchen up to x = 16, and then a living room."""
    rooms = [
        Room(kind=kind, outline=np.array([[x0, 0], [x1, 0], [x1, 4], [x0, 4]], float))
        for kind, x0, x1 in (("kitchen", 0, 16), ("living_room", 16, 20))
    ]
    objects = [
        thing("dining_table", 2, 3.4, 0, colour="brown"),
        thing("vase", 2, 3.4, 0, colour="red", size=0.3, bottom=0.8, top=1.2, support=0),
        thing("chair", 3, 3.4, 0, colour="blue", size=0.5),
        thing("chair", 17, 3.4, 1, colour="green", size=0.5),
        thing("sofa", 19.4, 2, 1),
        thing("painting", 19.6, 2, 1, size=0.4, bottom=1.6, top=2.0),
        thing("plant", 6, 3.6, 0, colour="green", size=0.4),
        thing("plant", 8, 3.6, 0, colour="green", size=0.4),
    ]
    return dataclasses.replace(room(20, 4, objects=objects, name="flat"), rooms=tuple(rooms))


def assert_same(ours, theirs):
    assert (ours.forward_m, ours.turn_deg) == (theirs.forward_m, theirs.turn_deg)
    for one, other in zip(ours.demonstrations, theirs.demonstrations, strict=True):
        for name, value in vars(one).items():
            assert getattr(other, name) == pytest.approx(value), name
