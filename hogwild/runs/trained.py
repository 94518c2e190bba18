"""A checkpoint's model, rebuilt without its environment or its scenes."""

import functools
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from hogwild import builders
from hogwild.config.resolve import with_defaults
from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.runs.folder import opening
from hogwild.runs.restore import load_weights
from hogwild.tasks.navigation.task import NavigationTask
from hogwild_envs.config import SimConfig


@dataclass(frozen=True, kw_only=True)
class Trained:
    path: Path  # of the checkpoint file
    env_steps: int
    config: TrainConfig
    spaces: Spaces
    model: nn.Module
    greedy: bool  # how it acts in evaluation
    moves: tuple[int, ...]  # what the body does for each action; none for a Gymnasium task

    @property
    def navigates(self) -> bool:
        """Whether it has the simulator's body and sensors, as set in `sim`."""
        return bool(self.moves)

    @functools.cached_property
    def sim(self) -> SimConfig:
        return self.config.get(SimConfig)

    @property
    def drives(self) -> bool:
        """Whether it navigates by velocity commands, in place of `moves`."""
        return self.sim.control == "velocity"


def load_trained(path: Path, *, trust_code: bool = False) -> Trained:
    """From a checkpoint, or a run folder's latest."""
    file, checkpoint = find_checkpoint(path)
    spaces = Spaces.from_description(checkpoint.spaces)
    with opening(path, trust_code=trust_code):
        config = with_defaults(checkpoint.train_config())
        task = builders.build_task(config)
        model = builders.model_maker(config, task, spaces)()
    load_weights(file, checkpoint, model)
    return Trained(
        path=file,
        env_steps=checkpoint.env_steps,
        config=config,
        spaces=spaces,
        model=model.eval(),
        greedy=task.greedy,
        moves=task.vector.rules.moves if isinstance(task, NavigationTask) else (),
    )
