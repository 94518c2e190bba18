"""Advantages and Gymnasium's autoreset modes, against values worked by hand."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from torch import nn

from hogwild.algorithms.common.actors import AutogradActor
from hogwild.algorithms.common.environments import EnvFactory, Environments
from hogwild.algorithms.common.rollout import RolloutCollector, advantages, explained_variance, next_values
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.distributions import Categorical
from hogwild.tasks.gymnasium.task import GymnasiumTask


def column(*values, dtype=np.float32):
    return np.array(values, dtype)[:, None]


def test_two_steps_to_a_terminal_state():
    values, no, yes = column(0.5, 0.5), column(0, 0, dtype=bool), column(1, 1, dtype=bool)
    facts = column(1, 1), values, column(0.5, 99), column(0, 1, dtype=bool), no, yes
    assert advantages(*facts, 0.9, 0.5).ravel() == pytest.approx([1.175, 0.5])
    assert (advantages(*facts, 0.9, 1.0) + values).ravel() == pytest.approx([1.9, 1.0])


class ThreeSteps(gymnasium.Env):
    """Sees 0, 1, 2, 3 in one reused array, and pays 1, 2, 3."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def __init__(self, terminated, truncated, reuse=False, spoil=None):
        self.ending, self.reuse, self.spoil = (terminated, truncated), reuse, spoil
        self.seen = np.zeros(1, np.float32)

    def observe(self):
        self.seen[0] = math.nan if self.spoil == ("observation", self.t) else self.t
        return self.seen if self.reuse else self.seen.copy()

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        reward = math.inf if self.spoil == ("reward", self.t) else float(self.t)
        return self.observe(), reward, *(flag and self.t == 3 for flag in self.ending), {}


class KnownValues(nn.Module):
    """Values a state at ten times its observation, plus the steps that it remembers."""

    state_size = 1

    def forward(self, observation, state):
        return torch.zeros(len(state), 2), 10 * observation["observation"][:, 0] + state[:, 0], state + 1


def returns_of(factory, steps):
    """The n-step returns at γ = 0.5 of the steps that are learned from, and what was recorded."""
    telemetry = Telemetry()
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(0), telemetry=telemetry, heartbeat=lambda: None
    )
    distribution = Categorical(Discrete(2))
    actor = AutogradActor(KnownValues(), distribution, 2)
    rollout = RolloutCollector(
        Environments(factory, 2, context), actor, distribution, steps, context
    ).collect()
    values = actor.values()
    following = next_values(rollout, actor, values)
    ends = rollout.terminated, rollout.truncated, rollout.valid
    returns = values + advantages(rollout.rewards, values, following, *ends, 0.5, 1.0)
    np.testing.assert_array_equal(returns[:, 0], returns[:, 1])
    return returns[rollout.valid[:, 0], 0].tolist(), telemetry.drain()


def in_mode(mode, *ending, **options):
    def make(count, context):
        return SyncVectorEnv(
            [lambda: ThreeSteps(*ending, **options)] * count, autoreset_mode=mode, copy=False
        )

    return EnvFactory(make)


ENDED = [1 + 0.5 * (2 + 0.5 * 3), 2 + 0.5 * 3, 3]
CUT_SHORT = [ENDED[0] + 33 / 8, ENDED[1] + 33 / 4, ENDED[2] + 33 / 2]  # the final state is worth 30 + 3


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize(
    ("ending", "episode"),
    [((True, False), ENDED), ((False, True), CUT_SHORT), ((True, True), ENDED)],
    ids=["terminated", "truncated", "both"],
)
def test_every_autoreset_mode_gives_the_hand_worked_returns(mode, ending, episode):
    steps = 9 if mode is AutoresetMode.NEXT_STEP else 7
    returns, report = returns_of(in_mode(mode, *ending), steps)
    assert returns == pytest.approx([*episode, *episode, 1 + 0.5 * 11])
    assert report.spreads["episode/return"].statistics() == {"mean": 6, "min": 6, "max": 6, "std": 0}
    assert report.spreads["episode/length"].statistics()["mean"] == 3


def test_an_environment_that_reuses_its_array_is_bootstrapped_from_its_final_observation():
    gymnasium.register("Reusing-v0", lambda: ThreeSteps(False, True, reuse=True))
    returns, _ = returns_of(GymnasiumTask(TrainConfig(task="Reusing-v0")).training_envs(), 3)
    assert returns == pytest.approx(CUT_SHORT)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (("reward", 2), [1 + 0.5 * 11, 3 + 0.5 * 33]),
        (("observation", 1), [3 + 0.5 * 33]),
        (("observation", 3), [1 + 0.5 * (2 + 0.5 * 22), 2 + 0.5 * 22]),
    ],
    ids=str,
)
def test_steps_touched_by_nan_are_left_out_and_counted(spoil, expected):
    returns, report = returns_of(in_mode(AutoresetMode.SAME_STEP, False, True, spoil=spoil), 3)
    assert returns == pytest.approx(expected)
    assert report.counts[f"non_finite/{spoil[0]}s"] == 2


@pytest.mark.parametrize("mean", [0, 1e6])
def test_explained_variance_is_one_less_the_ratio_of_the_variances(mean):
    targets = column(0, 2, 4, 6) + np.float32(mean)
    assert explained_variance(column(1, 0, 1, 0), targets) == pytest.approx(1 - 0.25 / 5)
    assert math.isnan(explained_variance(targets, column(0.1, 0.1, 0.1, 0.1)))
