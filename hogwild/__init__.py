"""Train embodied agents on CPUs. Names load on first use, so that `hogwild --help` needs no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hogwild.agent import load_model, load_policy
    from hogwild.algorithms.common.config import ReplayConfig
    from hogwild.algorithms.common.context import BuildContext
    from hogwild.algorithms.common.losses import Loss, LossBatch, LossContext
    from hogwild.algorithms.common.off_policy import OffPolicyAlgorithm, OffPolicyLearner, Transitions
    from hogwild.algorithms.custom.algorithm import Rollout, Worker
    from hogwild.config.run import EvalConfig, TrainConfig
    from hogwild.engine.protocols import Group, Target
    from hogwild.errors import Interrupted, RunError
    from hogwild.evaluation.api import evaluate
    from hogwild.export.onnx_file import export_policy
    from hogwild.specs import AlgorithmSpec, Offer, preset
    from hogwild.training import train
    from hogwild.training.callback import Metrics
    from hogwild_envs.errors import InputError
    from hogwild_envs.settings import Section, setting

_HOMES = {
    "AlgorithmSpec": "hogwild.specs",
    "BuildContext": "hogwild.algorithms.common.context",
    "EvalConfig": "hogwild.config.run",
    "Group": "hogwild.engine.protocols",
    "InputError": "hogwild_envs.errors",
    "Interrupted": "hogwild.errors",
    "Loss": "hogwild.algorithms.common.losses",
    "LossBatch": "hogwild.algorithms.common.losses",
    "LossContext": "hogwild.algorithms.common.losses",
    "Metrics": "hogwild.training.callback",
    "OffPolicyAlgorithm": "hogwild.algorithms.common.off_policy",
    "OffPolicyLearner": "hogwild.algorithms.common.off_policy",
    "Offer": "hogwild.specs",
    "ReplayConfig": "hogwild.algorithms.common.config",
    "Rollout": "hogwild.algorithms.custom.algorithm",
    "RunError": "hogwild.errors",
    "Section": "hogwild_envs.settings",
    "Target": "hogwild.engine.protocols",
    "TrainConfig": "hogwild.config.run",
    "Transitions": "hogwild.algorithms.common.off_policy",
    "Worker": "hogwild.algorithms.custom.algorithm",
    "evaluate": "hogwild.evaluation.api",
    "export_policy": "hogwild.export.onnx_file",
    "load_model": "hogwild.agent",
    "load_policy": "hogwild.agent",
    "preset": "hogwild.specs",
    "setting": "hogwild_envs.settings",
    "train": "hogwild.training",
}
__all__ = [
    "AlgorithmSpec",
    "BuildContext",
    "EvalConfig",
    "Group",
    "InputError",
    "Interrupted",
    "Loss",
    "LossBatch",
    "LossContext",
    "Metrics",
    "OffPolicyAlgorithm",
    "OffPolicyLearner",
    "Offer",
    "ReplayConfig",
    "Rollout",
    "RunError",
    "Section",
    "Target",
    "TrainConfig",
    "Transitions",
    "Worker",
    "evaluate",
    "export_policy",
    "load_model",
    "load_policy",
    "preset",
    "setting",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hogwild' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
