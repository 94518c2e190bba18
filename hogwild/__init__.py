"""Train embodied agents on CPUs. Names load on first use, so that `hogwild --help` needs no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hogwild.agent import load_model, load_policy
    from hogwild.algorithms.custom.algorithm import Rollout, Worker
    from hogwild.config.run import EvalConfig, TrainConfig
    from hogwild.errors import Interrupted, RunError
    from hogwild.evaluation.api import evaluate
    from hogwild.export.onnx_file import export_policy
    from hogwild.training import train
    from hogwild_envs.errors import InputError

_HOMES = {
    "EvalConfig": "hogwild.config.run",
    "InputError": "hogwild_envs.errors",
    "Interrupted": "hogwild.errors",
    "Rollout": "hogwild.algorithms.custom.algorithm",
    "RunError": "hogwild.errors",
    "TrainConfig": "hogwild.config.run",
    "Worker": "hogwild.algorithms.custom.algorithm",
    "evaluate": "hogwild.evaluation.api",
    "export_policy": "hogwild.export.onnx_file",
    "load_model": "hogwild.agent",
    "load_policy": "hogwild.agent",
    "train": "hogwild.training",
}
__all__ = [
    "EvalConfig",
    "InputError",
    "Interrupted",
    "Rollout",
    "RunError",
    "TrainConfig",
    "Worker",
    "evaluate",
    "export_policy",
    "load_model",
    "load_policy",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hogwild' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
