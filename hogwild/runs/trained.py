"""A checkpoint's model, rebuilt without its environment or its scenes."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from hogwild import builders
from hogwild.algorithms.common.context import RETURNS
from hogwild.config.inherit import for_scoring
from hogwild.config.pretrained import located
from hogwild.config.resolve import resolve, with_defaults
from hogwild.config.robot import with_profile
from hogwild.config.run import EvalConfig, TrainConfig
from hogwild.engine.statistics import LargestReturn
from hogwild.networks.actor_critic import Step
from hogwild.networks.sketching_model import SketchingModel
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.runs.folder import guarding_imports
from hogwild.runs.restore import check_spaces, load_weights, warn_of_other_robot
from hogwild_envs.config import SKETCH
from hogwild_envs.tasks.core.embodiment import Embodiment
from hogwild_envs.tasks.pointnav.sketch_sensor import SketchSensor


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    path: Path  # of the checkpoint file
    env_steps: int
    config: TrainConfig
    spaces: Spaces
    model: nn.Module
    greedy: bool  # how it acts in evaluation
    embodiment: Embodiment | None  # its body and sensors in the simulator; none for a Gymnasium task
    added: list[str]  # the observations that wrappers add to a navigator's
    reads_infinity: bool
    wrapper_state: dict[str, np.ndarray]
    input_notes: dict[str, dict[str, Any]]  # from `Task.describe_inputs`

    def standing_alone(self) -> "TrainedModel":
        """With a model that works out for itself what the environment derived from the other observations."""
        parts = self.embodiment
        if not (parts and SKETCH in parts.chosen):
            return self
        sensed = {name: space for name, space in self.spaces.parts.items() if name != SketchSensor.name}
        model = SketchingModel(self.model, parts).eval()
        return replace(self, spaces=replace(self.spaces, parts=sensed), model=model)


def load_trained(
    path: Path, *, robot: str | None = None, losses: bool = False, trust_code: bool = False
) -> TrainedModel:
    """From a checkpoint, or a run folder's latest. `robot` takes the place of the checkpoint's own."""
    asked = EvalConfig.of(with_profile({"robot": robot}))
    file, checkpoint = find_checkpoint(located(path, asked))
    spaces = Spaces.from_description(checkpoint.spaces)
    with guarding_imports(path, trust_code=trust_code):
        stored = checkpoint.train_config()
        config = resolve({}, stored.values) if losses else with_defaults(stored)
        if robot:
            config = for_scoring(asked, config)
        task = builders.build_task(config)
        if robot:
            check_spaces(file, checkpoint, task.find_spaces())
            warn_of_other_robot(file, checkpoint, config.values)
        model = builders.model_maker(config, task, spaces)()
    load_weights(file, checkpoint, model)
    if isinstance(scale := getattr(model, RETURNS, None), LargestReturn):
        model.register_forward_hook(functools.partial(_in_task_units, scale.factor(scale.largest.item())))
    return TrainedModel(
        path=file,
        env_steps=checkpoint.env_steps,
        config=config,
        spaces=spaces,
        model=model.eval(),
        greedy=task.greedy,
        embodiment=task.embodiment,
        added=task.added_observations(spaces),
        reads_infinity=task.reads_infinity,
        wrapper_state={name: tensor.numpy() for name, tensor in checkpoint.wrapper_state.items()},
        input_notes=task.describe_inputs(),
    )


def _in_task_units(reward_factor: float, model: nn.Module, arguments: Any, result: Step) -> Step:
    outputs, values, state = result
    return outputs, values / reward_factor, state
