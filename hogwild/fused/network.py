"""The built-in actor-critics, fused: a step or a whole rollout forward, and a whole rollout backward."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.cnn import FusedCNN, can_fuse_cnn
from hogwild.fused.feed_forward import FeedForwardPasses
from hogwild.fused.layers import NOT_WANTED
from hogwild.fused.matmul import LANES
from hogwild.fused.recurrent import RecurrentPasses, carry
from hogwild.fused.stack import ONE_STEP, PassMemory
from hogwild.networks.actor_critic import FeedForwardActorCritic, RecurrentActorCritic, hidden_size
from hogwild.networks.features import FixedFeatures
from hogwild.networks.masks import ILLEGAL, masked_array
from hogwild.networks.navigation_features import ImageAndVectorFeatures
from hogwild.networks.vision import PatchCNN
from hogwild.processes.compiling import compile_aside


def can_fuse(model: nn.Module) -> bool:
    """True for the built-in MLP, and for the GRU with a memory of whole lanes. Images need the small CNN."""
    if type(model) is RecurrentActorCritic:
        if not isinstance(model.core, nn.GRUCell) or model.state_size % LANES:
            return False
    elif type(model) is not FeedForwardActorCritic:
        return False
    if type(model.features) is ImageAndVectorFeatures:
        return all(map(can_fuse_cnn, model.features.images))
    return isinstance(model.features, FixedFeatures)


class FusedNetwork:
    """Runs `model` for `steps` steps of `batch` rows, keeping what the backward pass needs.

    Its arrays are [T + 1, B, columns]. The last step is spare, for forward passes that get no gradient.
    `mask` names the observation that says which actions are legal.
    """

    def __init__(
        self, model: nn.Module, steps: int, batch: int, *, bfloat16: bool = False, mask: str | None = None
    ) -> None:
        assert isinstance(model, RecurrentActorCritic | FeedForwardActorCritic)
        features, room = model.features, PassMemory(steps, batch)
        self._cnns, self._learned_features, self._mask = [], 0, mask
        self.steps, self.batch, self._by_step = steps, batch, room.by_step
        if isinstance(features, ImageAndVectorFeatures):
            for network in features.images:
                assert isinstance(network, PatchCNN)
                self._cnns.append(FusedCNN(network, self._learned_features, steps, batch))
                self._learned_features += network.size
            features = features.vectors
        assert isinstance(features, FixedFeatures)
        self.fixed_features = features

        self.size = sum(len(bias) for _, bias in model.heads.policy_parts())  # of the distribution
        widths = model.features.size, self.size + 1, self.size + 1
        inputs, outputs, d_outputs = map(room.for_all_rows, widths)
        buffers = inputs, self._learned_features, outputs, d_outputs
        self.passes = passes = (
            RecurrentPasses(model, room, *buffers, bfloat16=bfloat16)
            if isinstance(model, RecurrentActorCritic)
            else FeedForwardPasses(model, room, *buffers)
        )
        compile_aside(passes.forward, passes.buffers, 0, 0, 0, ONE_STEP)
        # The outputs are the distribution's, then the value, then padding. The loss fills `d_outputs`.
        self.features, self.outputs, self.d_outputs = map(room.by_step, (inputs, outputs, d_outputs))
        self.padded_states = room.by_step(passes.states_before), room.by_step(passes.states_after)
        self.states_before, self.states_after = (
            each[..., : passes.state_size] for each in self.padded_states
        )
        self.hidden = room.by_step(passes.hidden)[..., : hidden_size(model)]  # what the policy's head reads

    def load_weights(self) -> None:
        """Take the model's current weights; they must stay the same until after `backward`."""
        self.passes.load_weights()
        for cnn in self._cnns:
            for layer in cnn.layers:
                layer.load_weights()

    def carry_state(self, source: int, t: int, ended: np.ndarray) -> None:
        """Start step `t` from the state after step `source`, or from zeros in rows that `ended`."""
        if self.passes.state_size:
            carry(self.padded_states[1][source], self.padded_states[0][t], ended)

    def step(self, t: int, observation: Observation, rows: int) -> None:
        features = self.features[t, :rows]
        for cnn in self._cnns:
            cnn.write(t, observation, features)
        self.fixed_features.write(observation, features, self._learned_features)
        self.passes.forward(self.passes.buffers, t, t + 1, rows, ONE_STEP)
        self._obey_mask(self.outputs[t, :rows], observation)

    def unroll(self, observations: Observation, first_state: np.ndarray, ended: np.ndarray) -> None:
        """All steps at once, from [T, B, ...] observations. Memory is cleared after those that `ended`."""
        steps, batch = self.steps, self.batch
        for cnn in self._cnns:
            for t in range(steps):
                cnn.write(t, {name: array[t] for name, array in observations.items()}, self.features[t])
        together = {name: as_rows(array) for name, array in observations.items()}
        self.fixed_features.write(together, as_rows(self.features[:steps]), self._learned_features)
        self.states_before[0] = first_state
        self.passes.forward(self.passes.buffers, 0, steps, batch, ended)
        self._obey_mask(as_rows(self.outputs[:steps]), together)

    def backward(self, ended: np.ndarray, d_hidden: np.ndarray | None = None) -> None:
        """Backpropagate `d_outputs` through time, and set the `.grad` of the model's parameters.

        `d_hidden` is a further gradient for `hidden`.
        """
        if self._mask:
            self.d_outputs[..., : self.size][self.outputs[..., : self.size] == ILLEGAL] = 0
        d_features = self.passes.backward(ended, NOT_WANTED if d_hidden is None else as_rows(d_hidden))
        for cnn in self._cnns:
            cnn.backward(self._by_step(d_features)[: len(ended)])
            for layer in cnn.layers:
                layer.store_gradients()

    def _obey_mask(self, outputs: np.ndarray, observation: Observation) -> None:
        if self._mask:
            outputs[:, : self.size] = masked_array(outputs[:, : self.size], observation, self._mask)


def as_rows(array: np.ndarray) -> np.ndarray:
    """[T, B, ...] as [T × B, ...]."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
