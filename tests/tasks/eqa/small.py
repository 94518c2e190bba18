"""A small EQA: a few houses, and networks that are hardly pretrained."""

from hogwild.config.request import Request
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten
from hogwild.tasks.eqa.task import Eqa


def small_settings(folder):
    return {
        "task": "eqa",
        "model": "lstm+q",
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


def small_grounded(folder):
    settings = small_settings(folder)
    del settings["model"], settings["network"]["channels"], settings["eqa"]["encoder_steps"]
    settings["eqa"]["segmenter_steps"] = 3
    return settings


def request_of(*changes):
    """From nested settings, later ones over earlier ones."""
    return Request({name: value for change in changes for name, value in flatten(change).items()})


def task_of(*changes):
    return Eqa(resolve(request_of(*changes).values))


def cache_of(*changes):
    return task_of(*changes).cache
