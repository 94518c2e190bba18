"""Give a checkpoint's weights to a model, or explain why they do not fit."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from hogwild.algorithms.common.context import RETURNS
from hogwild.algorithms.common.losses import LOSSES
from hogwild.algorithms.rewards.curiosity import CURIOSITY
from hogwild.config.values import Values
from hogwild.networks.navigation_features import ImageAndVectorFeatures, NavigationFeatures
from hogwild.networks.pretrained import load_pretrained
from hogwild.networks.spaces import Spaces
from hogwild.runs.checkpoint import Checkpoint
from hogwild_envs.errors import InputError
from hogwild_envs.settings import flag

log = logging.getLogger("hogwild")

ROBOT_SHAPE = (
    *(
        "base.radius_m",
        "base.footprint_m",
        "base.max_speed_m_s",
        "base.max_reverse_m_s",
        "base.max_turn_rad_s",
    ),
    *("base.skid_steer", "base.control_hz", "lidar.arc_deg"),
)


def check_spaces(
    path: Path, checkpoint: Checkpoint, spaces: Spaces, may_add: Sequence[str] = ()
) -> list[str]:
    """Returns those of the observations `may_add` that the checkpoint has not seen."""
    stored, wanted = checkpoint.spaces, spaces.describe()
    added, problems = [name for name in may_add if name not in stored["observation"]], []
    if stored["observation"] != {name: v for name, v in wanted["observation"].items() if name not in added}:
        problems.append(
            f"it observes {_observations(stored)}, where this task gives {_observations(wanted)} "
            "(see --task, --env.*, --sensors and the --sim ray counts)"
        )
    if stored["action"] != wanted["action"]:
        before, now = Spaces.from_description(stored).action, spaces.action
        problems.append(f"its actions are {before}, where this task takes {now} (see --task)")
    if problems:
        raise InputError(
            f"{path} was trained on {checkpoint.config['task']} and does not fit: {'; '.join(problems)}."
        )
    return added


def warn_of_other_sim_settings(path: Path, checkpoint: Checkpoint, settings: Values) -> None:
    """The weights fit, but what they see and do has changed its meaning."""
    trained = checkpoint.train_config().values
    differences = [
        f"{flag(name)} was {trained[name]} and is now {value}"
        for name, value in settings.items()
        if name.startswith("sim.") and trained.get(name, value) != value
    ]
    if differences:
        log.warning("%s was trained with other settings, and must adapt: %s", path, "; ".join(differences))


def warn_of_other_robot(path: Path, checkpoint: Checkpoint, settings: Values) -> None:
    """For weights that are used as they are. Latency and noise may differ, as they do in training."""
    trained = checkpoint.train_config().values
    if changed := [flag(name) for name in ROBOT_SHAPE if trained.get(name) != settings.get(name)]:
        log.warning(
            "%s was trained for a robot with another %s. Fine-tune it before you rely on it.",
            path,
            ", ".join(changed),
        )


def load_weights(path: Path, checkpoint: Checkpoint, model: nn.Module, added: Sequence[str] = ()) -> None:
    """The observations `added` get weights of zero, so that the policy begins as it was."""
    weights = _with_fitting_add_ons(checkpoint.model, model)
    weights = _widened(weights, model, added) if added else weights
    wanted = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    stored = {name: list(tensor.shape) for name, tensor in weights.items()}
    for name in wanted | stored:
        if wanted.get(name) != stored.get(name):
            raise InputError(
                f"{path} holds another network: {name} is {stored.get(name, 'absent')} there and "
                f"{wanted.get(name, 'absent')} here. It was trained with --algo "
                f"{checkpoint.config['algo']}, --model {checkpoint.config['model']} and the network settings "
                f"{checkpoint.config.get('network', {})}; give that --algo and leave out what shapes it."
            )
    model.load_state_dict(weights)


def _with_fitting_add_ons(weights: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """A policy may go on with other rewards and losses, so parts that do not fit are dropped or new."""
    own = model.state_dict()
    losses = {match[0] for name in (*weights, *own) if (match := re.match(rf"{LOSSES}\.[^.]+", name))}
    for add_on in (CURIOSITY, RETURNS, *losses):
        stored, wanted = (
            {name: tensor.shape for name, tensor in state.items() if name.startswith(f"{add_on}.")}
            for state in (weights, own)
        )
        if stored != wanted:
            if wanted:
                load_pretrained(model.get_submodule(add_on))
            kept = {name: tensor for name, tensor in weights.items() if name not in stored}
            weights = kept | {name: own[name] for name in wanted}
    return weights


def _widened(weights: dict[str, Tensor], model: nn.Module, added: Sequence[str]) -> dict[str, Tensor]:
    """Whatever reads a navigator's features has them in its first columns."""
    kinds = ImageAndVectorFeatures, NavigationFeatures
    features = next((module for module in model.modules() if isinstance(module, kinds)), None)
    new = [column for name in added for column in features.columns_of(name)] if features else []
    widened, parameters = dict(weights), dict(model.named_parameters())
    for name, fresh in model.state_dict().items():
        stored = weights.get(name)
        if (
            new
            and stored is not None
            and stored.ndim
            and fresh.shape == (*stored.shape[:-1], stored.shape[-1] + len(new))
        ):
            widened[name] = torch.zeros_like(fresh) if name in parameters else fresh.clone()
            widened[name][..., [column for column in range(fresh.shape[-1]) if column not in new]] = stored
    return widened


def _observations(description: dict[str, Any]) -> str:
    parts = description["observation"].items()
    return ", ".join(f"{name} {part.get('shape', part.get('n', part.get('nvec')))}" for name, part in parts)
