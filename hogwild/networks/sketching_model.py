"""A model that reads a route, joined to the sketch map from which that comes."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.networks import sketch
from hogwild.networks.actor_critic import Step, state_size
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.core.embodiment import Embodiment
from hogwild_envs.tasks.pointnav.sketch_sensor import Sketcher, SketchSensor


class SketchingModel(nn.Module):
    """Takes the observations without the route. Its state is the model's own, and then the sketch.

    In training the environments keep the sketches, since nothing about them is learned.
    """

    def __init__(self, model: nn.Module, parts: Embodiment) -> None:
        super().__init__()
        self.model, self._parts, self._own_size = model, parts, state_size(model)
        self.state_size = self._own_size + sketch.STATE_SIZE
        self._sketcher = Sketcher(1, parts.chosen, parts.config)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> Step:
        if state.shape[1] != self.state_size:
            raise InputError(f"The state has {int(state.shape[1])} columns; give it {self.state_size}.")
        own, remembered = state[:, : self._own_size], state[:, self._own_size :]
        inputs = [observation[name] for name in self._sketcher.inputs]
        if torch.jit.is_tracing():
            route, remembered = sketch.updated(self._sketcher.sketches, remembered, *inputs)
        else:
            route, remembered = self._compiled(remembered, inputs)
        outputs, value, own = self.model({**observation, SketchSensor.name: route}, own)
        return outputs, value, torch.cat([own, remembered], 1)

    def _compiled(self, state: Tensor, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        # A sketcher of its own, as threads may share this model.
        sketcher = Sketcher(len(state), self._parts.chosen, self._parts.config)
        arrays = [np.ascontiguousarray(tensor.numpy(force=True), np.float32) for tensor in inputs]
        sketcher.restore(state.numpy(force=True))
        route = sketcher.next_routes(dict(zip(sketcher.inputs, arrays, strict=True)))
        return state.new_tensor(route), state.new_tensor(sketcher.state())
