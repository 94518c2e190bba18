"""Plays one batch of evaluation episodes at a time, in the evaluator or an eval-only worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from hogwild.engine.protocols import Observation, Policy
from hogwild.runs.checkpoint import Checkpoint
from hogwild.tasks.task import AsksPolicy, EpisodeBatch, EpisodeSet, HasWrappers, Row

NOISE_BLOCK = 128


class Weights(NamedTuple):
    """All that was learned, as arrays, which children can be sent."""

    model: Mapping[str, np.ndarray]
    wrapper_state: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, checkpoint: Checkpoint, model: nn.Module | None = None) -> "Weights":
        """`model` has been given the checkpoint's weights, and may have needed others besides."""
        states = model.state_dict() if model else checkpoint.model, checkpoint.wrapper_state
        return cls(*({name: tensor.numpy() for name, tensor in state.items()} for state in states))


@dataclass(frozen=True)
class PlayRequest:
    episodes: range
    weights: Weights | None = None  # None for a scripted baseline


class LearnedPolicy:
    """Makes a policy from weights, building the model once in each process."""

    def __init__(
        self, make_model: Callable[[], nn.Module], make_policy: Callable[[nn.Module], Policy]
    ) -> None:
        self._make_model, self._make_policy = make_model, make_policy
        self._model: nn.Module | None = None

    def __call__(self, weights: Weights) -> Policy:
        if self._model is None:
            with torch.random.fork_rng(devices=[]):  # an in-process worker shares the generator
                self._model = self._make_model()
        wanted = self._model.state_dict()  # it may lack the extra losses that were trained with it
        self._model.load_state_dict({name: torch.from_numpy(weights.model[name]) for name in wanted})
        return self._make_policy(self._model)


@dataclass
class Player:
    """A pool's handler. `policy` takes the request's weights, or the batch if there are none."""

    episodes: EpisodeSet
    policy: Callable[[Any], Policy]
    seed: int
    kept: dict[range, EpisodeBatch] | None = None  # a dict, to load each batch's scenes only once

    def __call__(self, request: PlayRequest, heartbeat: Callable[[], None]) -> list[Row]:
        batch = (self.kept or {}).get(request.episodes) or self.episodes.open(request.episodes, heartbeat)
        if self.kept is not None:
            self.kept[request.episodes] = batch
        observation = reset(batch, request.weights)
        policy = self.policy_for(batch, request.weights)
        play(batch, observation, policy, request.episodes, self.seed, lambda _: heartbeat())
        return batch.results()

    def policy_for(self, batch: EpisodeBatch, weights: Weights | None) -> Policy:
        policy = self.policy(batch if weights is None else weights)
        if isinstance(batch, AsksPolicy):
            batch.policy = policy
        return policy


def reset(batch: EpisodeBatch, weights: Weights | None) -> Observation:
    if weights and isinstance(batch, HasWrappers):
        batch.wrapper_state = weights.wrapper_state
    return batch.reset()


def play(
    batch: EpisodeBatch,
    observation: Observation,
    policy: Policy,
    indices: Sequence[int],
    seed: int,
    after_step: Callable[[Observation], None],
) -> None:
    """Play a freshly reset batch to its end, with a random stream for each episode."""
    streams = [np.random.default_rng([seed, index]) for index in indices]
    state = policy.initial_state(len(batch))
    while True:
        for noise in np.stack([stream.random((NOISE_BLOCK, policy.noise_size)) for stream in streams], 1):
            actions, state = policy.act(observation, state, noise)
            observation, done = batch.step(actions)
            after_step(observation)
            if done.all():
                return
