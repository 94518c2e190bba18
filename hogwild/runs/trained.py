"""A checkpoint's model, rebuilt without its environment or its scenes."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from hogwild import builders
from hogwild.config.run import TrainConfig
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.runs.folder import opening
from hogwild.runs.restore import load_weights
from hogwild.tasks.navigation.task import NavigationTask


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
        """Whether it has the simulator's body and sensors, as set in `config.sim`."""
        return bool(self.moves)

    @property
    def drives(self) -> bool:
        """Whether it navigates by velocity commands, in place of `moves`."""
        return self.config.sim.control == "velocity"


def load_trained(path: Path, *, trust_code: bool = False) -> Trained:
    """From a checkpoint, or a run folder's latest."""
    file, checkpoint = find_checkpoint(path)
    config = builders.with_defaults(checkpoint.train_config())
    task, spaces = builders.build_task(config), Spaces.from_description(checkpoint.spaces)
    with opening(path, trust_code=trust_code):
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
