"""Plays one batch of evaluation episodes at a time, in the evaluator or an eval-only worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from hogwild.engine.protocols import Observation, Policy
from hogwild.tasks.task import EpisodeBatch, EpisodeSet, Row

Weights = Mapping[str, np.ndarray]
NOISE_BLOCK = 128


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
        self._model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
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
        observation = batch.reset()
        policy = self.policy(batch if request.weights is None else request.weights)
        play(batch, observation, policy, request.episodes, self.seed, lambda _: heartbeat())
        return batch.results()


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


def as_weights(state: Mapping[str, torch.Tensor]) -> Weights:
    return {name: tensor.numpy() for name, tensor in state.items()}
