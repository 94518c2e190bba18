"""Which of an id's two entry points training uses."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.envs.classic_control.pendulum import PendulumEnv
from gymnasium.vector import SyncVectorEnv

from algorithms.helpers import build
from hogwild import builders
from hogwild.algorithms.common.environments import Environments
from hogwild.config.resolve import resolve
from hogwild.engine.protocols import WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.tasks.gymnasium.batch import EnvBatch


def pendulums(num_envs):
    return SyncVectorEnv([PendulumEnv] * num_envs)


@pytest.fixture(autouse=True)
def ids(monkeypatch):
    for name, single in {"Swing-v0": PendulumEnv, "Unlike-v0": CartPoleEnv}.items():
        spec = gymnasium.envs.registration.EnvSpec(name, single, vector_entry_point=pendulums)
        monkeypatch.setitem(gymnasium.registry, name, spec)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"task": "CartPole-v1"}, CartPoleVectorEnv),
        ({"task": "CartPole-v1", "algo": "dqn"}, CartPoleVectorEnv),
        ({"task": "CartPole-v1", "env": {"native_batch": False}}, EnvBatch),
        ({"task": "CartPole-v1", "env": {"wrappers": ["gymnasium.wrappers:FlattenObservation"]}}, EnvBatch),
        ({"task": "Swing-v0", "algo": "sac"}, SyncVectorEnv),
        ({"task": "Swing-v0", "algo": "sac", "sac": {"num_initial_states": 3}}, EnvBatch),
        ({"task": "Swing-v0", "env": {"kwargs": {"g": 3.0}}}, EnvBatch),
        ({"task": "CartPole-v1", "env": {"kwargs": {"max_episode_steps": 30}}}, CartPoleVectorEnv),
        ({"task": "CartPole-v1", "env": {"kwargs": {"max_episode_steps": -1}}}, EnvBatch),
        ({"task": "Unlike-v0"}, EnvBatch),
    ],
    ids=str,
)
def test_the_native_batch_is_used_where_it_is_the_same_task(settings, kind):
    context = WorkerContext(
        index=0, count=1, seeds=np.random.SeedSequence(1), telemetry=Telemetry(), heartbeat=lambda: None
    )
    with closing(Environments(build(**settings).envs, 3, context)) as environments:
        assert type(environments.batch.unwrapped) is kind
        assert len(environments.reset()["observation"]) == 3


def test_scoring_keeps_the_single_environments_whose_episodes_each_have_a_seed():
    task = builders.build_task(resolve({"task": "CartPole-v1", "num_processes": 0}))
    batch = task.episodes(None, 2, 0).open(range(2), lambda: None)
    batch.reset()
    assert type(batch.envs.unwrapped) is EnvBatch
