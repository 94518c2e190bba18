"""A checkpoint's model, rebuilt without its environment or its scenes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from hogwild import builders
from hogwild.config.resolve import with_defaults
from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.runs.folder import guarding_imports
from hogwild.runs.restore import load_weights
from hogwild_envs.tasks.core.embodiment import Embodiment


@dataclass(frozen=True, kw_only=True)
class TrainedModel:
    path: Path  # of the checkpoint file
    env_steps: int
    config: TrainConfig
    spaces: Spaces
    model: nn.Module
    greedy: bool  # how it acts in evaluation
    embodiment: Embodiment | None  # its body and sensors in the simulator; none for a Gymnasium task
    input_notes: dict[str, dict[str, Any]]  # from `Task.describe_inputs`


def load_trained(path: Path, *, trust_code: bool = False) -> TrainedModel:
    """From a checkpoint, or a run folder's latest."""
    file, checkpoint = find_checkpoint(path)
    spaces = Spaces.from_description(checkpoint.spaces)
    with guarding_imports(path, trust_code=trust_code):
        config = with_defaults(checkpoint.train_config())
        task = builders.build_task(config)
        model = builders.model_maker(config, task, spaces)()
    load_weights(file, checkpoint, model)
    return TrainedModel(
        path=file,
        env_steps=checkpoint.env_steps,
        config=config,
        spaces=spaces,
        model=model.eval(),
        greedy=task.greedy,
        embodiment=task.embodiment,
        input_notes=task.describe_inputs(),
    )
