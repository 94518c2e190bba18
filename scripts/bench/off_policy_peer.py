"""The peer for off_policy.py: Stable-Baselines3's DQN and SAC, with our networks."""

import functools
import time
from typing import Any

import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

WARM_UP_SECONDS = 1.0


def _normed_relu(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.ReLU())


class NormedCritics(SACPolicy):
    def make_critic(self, features_extractor: Any = None) -> Any:
        self.critic_kwargs["activation_fn"] = functools.partial(_normed_relu, self.net_arch[0])
        return super().make_critic(features_extractor)


class Deadline(BaseCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._end = time.perf_counter() + seconds

    def _on_step(self) -> bool:
        return time.perf_counter() < self._end


def updates_per_second(
    algo: str, task: str, *, width: int, batch: int, envs: int, updates: int, threads: int, seconds: float
) -> float:
    """It steps `envs` environments once, then makes so many `updates`."""
    torch.set_num_threads(threads)
    network: dict[str, Any] = {"net_arch": [width, width], "optimizer_kwargs": {"fused": True}}
    if algo == "dqn":
        network["activation_fn"] = functools.partial(_normed_relu, width)
    kind, policy = (DQN, "MlpPolicy") if algo == "dqn" else (SAC, NormedCritics)
    peer: Any = kind(
        policy,
        make_vec_env(task, envs),
        batch_size=batch,
        train_freq=1,
        gradient_steps=updates,
        learning_starts=batch,
        policy_kwargs=network,
        device="cpu",
    )
    peer.learn(10**9, Deadline(WARM_UP_SECONDS))
    before, began = peer._n_updates, time.perf_counter()
    peer.learn(10**9, Deadline(seconds), reset_num_timesteps=False)
    return (peer._n_updates - before) / (time.perf_counter() - began)
