"""A small EQA: a few houses, and networks that are hardly pretrained."""

from hogwild import TrainConfig
from hogwild.config.resolve import with_defaults
from hogwild.config.typed import updated
from hogwild.tasks.eqa.cache import EqaCache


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


def cache_of(*changes):
    return EqaCache(with_defaults(config_of(*changes)))
