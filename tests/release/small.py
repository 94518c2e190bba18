"""The smallest run of each task and algorithm that still makes updates."""

from pathlib import Path

from hogwild import registry
from hogwild.algorithms.common.config import ReplayConfig
from hogwild.config.values import flatten, nest
from tasks.eqa.small import small_grounded, small_settings

GYMNASIUM = "gymnasium"
HOUSES = str(Path(__file__).resolve().parents[2] / "data/samples/houses.h5")


def layered(*layers):
    """Nested settings, each layer overriding those before it."""
    return nest({name: value for layer in layers for name, value in flatten(layer).items()})


def small(task, algo, eqa_folder=None):
    settings = {"task": task, "algo": algo, "num_processes": 0, "envs_per_worker": 2, "eval_episodes": 3}
    settings |= {"steps": 32, "network": {"widths": (16,)}}
    spec = registry.algorithm_spec(algo)
    if algo == "efficientzero" or not (spec.models or task == GYMNASIUM):
        settings["network"]["memory"] = 16
    if task == GYMNASIUM:
        settings["task"] = "Pendulum-v1" if algo in ("sac", "svg") else "CartPole-v1"
    elif task == "eqa":
        settings = layered((small_settings if algo == "imitation" else small_grounded)(eqa_folder), settings)
    elif task == "robot":
        settings |= {"scenes": HOUSES, "eval_scenes": HOUSES, "robot": "turtlebot3"}
        settings["drive"] = {"slowness": 0, "spare_s": 2}
    else:
        settings |= {"scenes": HOUSES, "eval_scenes": HOUSES, "sim": {"max_steps": 8}}
    if algo in ("a3c", "ppo") or (algo == "imitation" and task != "eqa"):
        settings[algo] = {"rollout_steps": 8}
    if ReplayConfig in spec.sections:
        settings["replay"] = {"capacity": 400, "seed_steps": 16, "batch_size": 4, "updates_per_step": 0.25}
    if algo == "svg":
        settings["svg"] = {"width": 16, "batch_size": 4}
    if algo == "efficientzero":
        settings[algo] = {"latent": 16, "projector": 16, "td_steps": 2, "unroll_steps": 2, "simulations": 2}
    return settings
