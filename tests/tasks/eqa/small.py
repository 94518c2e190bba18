"""A small EQA, and a furnished flat whose questions are known."""

import dataclasses

import numpy as np

from envs.plans import room
from hogwild import TrainConfig
from hogwild.builders import with_defaults
from hogwild.config.typed import updated
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.tasks.eqa.cache import EqaCache
from hogwild_envs.scenes.scene import Room, SceneObject


def small_settings(folder):
    return {
        "task": "eqa",
        "num_processes": 0,
        "eval_episodes": 12,
        "sim": {"image_width": 32, "image_height": 32, "max_steps": 12},
        "network": {"widths": (32,), "memory": 32, "channels": (8, 8)},
        "eqa": {
            "data": folder,
            "houses": 8,
            "questions_per_house": 4,
            "min_occurrences": 1,
            "min_entropy": 0.0,
            "encoder_steps": 3,
            "answerer_steps": 3,
        },
    }


def config_of(*changes):
    config = TrainConfig()
    for change in changes:
        config = updated(config, change)
    return config


def workshop_of(*changes):
    return EqaCache(with_defaults(config_of(*changes)))


def context(index=0, count=1, **counts):
    seeds = np.random.SeedSequence(index)
    return WorkerContext(
        index=index, count=count, seeds=seeds, telemetry=Telemetry(), heartbeat=int, **counts
    )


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
