"""A model with all that surrounds it, from raw observations to actions, as one module to trace."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hogwild.export.description import STATE
from hogwild.networks.distributions import LOG_STD_RANGE, Gaussian
from hogwild.runs.trained import Trained

MAX_DEVIATION = 0.25  # of half an action's range, where sampling is advised


class PolicyGraph(nn.Module):
    """Takes the description's `inputs` and returns its `outputs`, both in order."""

    def __init__(self, trained: Trained, description: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self._trained = trained.model, trained
        self._inputs, self._actions = description["inputs"], description["actions"]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self._inputs, inputs, strict=True))
        state = given.pop(STATE, None)
        observation = {
            self._inputs[name]["observation"]: self._prepared(self._inputs[name], tensor)
            for name, tensor in given.items()
        }
        outputs, _, next_state = self.model(
            observation, torch.zeros(inputs[0].shape[0], 0) if state is None else state
        )
        if self._actions["kind"] == "continuous":
            actions = self._action_and_deviation(outputs)
        else:
            actions = (torch.cat([part.softmax(1) for part in outputs.split(self._actions["counts"], 1)], 1),)
        return actions if state is None else (*actions, next_state)

    def _prepared(self, entry: Mapping[str, Any], tensor: Tensor) -> Tensor:
        if "counts" in entry:
            columns = tensor.reshape(-1, len(entry["counts"]))
            parts = enumerate(zip(entry["first"], entry["counts"], strict=True))
            hot = [columns[:, k, None] == torch.arange(first, first + count) for k, (first, count) in parts]
            return torch.cat(hot, 1).float()
        if "max_m" in entry:
            return tensor.clamp(0, entry["max_m"])
        if self._trained.navigates and entry["observation"] == "goal":
            distance, bearing = tensor.unbind(1)
            turns = torch.where(bearing.abs() > math.pi, (bearing / math.tau).round(), 0.0)
            return torch.stack([distance, bearing - math.tau * turns], 1)
        return tensor.reshape(-1, *self._trained.spaces.shapes[entry["observation"]])

    def _action_and_deviation(self, outputs: Tensor) -> tuple[Tensor, ...]:
        space: Any = self._trained.spaces.action
        gaussian = Gaussian(space)
        centre, reach, low, high = (
            torch.tensor(array, dtype=torch.float32)
            for array in (gaussian.centre, gaussian.reach, space.low, space.high)
        )
        mean, log_std = (part.reshape(-1, *space.shape) for part in outputs.split(gaussian.noise_size, 1))
        action = centre + reach * mean
        if space.dtype.kind in "iu":
            action = action.round()
        deviation = log_std.clamp(*LOG_STD_RANGE).exp()
        if self._actions["selection"] == "sample":
            deviation = _deviation_within_bounds(mean, deviation)
        return action.maximum(low).minimum(high), reach * deviation


def _deviation_within_bounds(mean: Tensor, deviation: Tensor) -> Tensor:
    """The noise to add to a mean that has been clipped to ±1.

    Training widens the deviation beyond the bounds, and a policy that is sure moves its mean further out
    still. Around the clipped mean, that same deviation would make every action a toss-up.
    """
    deviation = deviation.clamp(max=MAX_DEVIATION)
    return ((mean + deviation).clamp(-1, 1) - (mean - deviation).clamp(-1, 1)) / 2
