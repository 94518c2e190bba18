"""Give a checkpoint's weights to a model, or explain why they do not fit."""

import logging
from pathlib import Path
from typing import Any

from torch import nn

from hogwild.config.schema import flag
from hogwild.config.typed import plain
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import Checkpoint
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


def check_spaces(path: Path, checkpoint: Checkpoint, spaces: Spaces) -> None:
    stored, wanted = checkpoint.spaces, spaces.describe()
    problems = []
    if stored["observation"] != wanted["observation"]:
        problems.append(
            f"it observes {_observations(stored)}, where this task gives {_observations(wanted)} "
            "(see --task, --sensors and the --sim ray counts)"
        )
    if stored["action"] != wanted["action"]:
        before, now = Spaces.from_description(stored).action, spaces.action
        problems.append(f"its actions are {before}, where this task takes {now} (see --task)")
    if problems:
        raise InputError(
            f"{path} was trained on {checkpoint.config['task']} and does not fit: {'; '.join(problems)}."
        )


def warn_of_another_body(path: Path, checkpoint: Checkpoint, sim: SimConfig) -> None:
    """The weights fit, but what they see and do has changed its meaning."""
    trained = checkpoint.config["sim"]
    differences = [
        f"{flag(f'sim.{name}')} was {trained[name]} and is now {value}"
        for name, value in plain(sim).items()
        if trained.get(name, value) != value
    ]
    if differences:
        log.warning("%s was trained with other settings, and must adapt: %s", path, "; ".join(differences))


def load_weights(path: Path, checkpoint: Checkpoint, model: nn.Module) -> None:
    wanted = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    stored = {name: list(tensor.shape) for name, tensor in checkpoint.model.items()}
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"{path} holds another network: {name} is {stored.get(name, 'absent')} there and "
                f"{wanted.get(name, 'absent')} here. It was trained with --model "
                f"{checkpoint.config['model']} and the network settings {checkpoint.config['network']}; "
                "leave those out to use the same."
            )
    model.load_state_dict(checkpoint.model)


def _observations(description: dict[str, Any]) -> str:
    parts = description["observation"].items()
    return ", ".join(f"{name} {part.get('shape', part.get('n', part.get('nvec')))}" for name, part in parts)
