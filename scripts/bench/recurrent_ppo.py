"""The peer for ppo.py: sb3-contrib's RecurrentPPO, with our network, on our batched simulator."""

import time
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor, nn

from hogwild import TrainConfig, builders
from hogwild.algorithms.ppo.config import PPOConfig
from hogwild.networks.config import NetworkConfig
from hogwild_envs.tasks.pointnav import PointNavVectorEnv


class Batched(VecEnv):
    """One compiled call steps every environment, as in our workers."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        return self._envs.reset(seed=self._seeds[0])[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observation, reward, terminated, truncated, info = self._envs.step(self._actions)
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        for row in np.flatnonzero(truncated):
            infos[row] = {"terminal_observation": info["final_obs"][row], "TimeLimit.truncated": True}
        return observation, reward, terminated | truncated, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs, attr_name)] * self.num_envs

    def _unused(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    set_attr = env_method = env_is_wrapped = _unused


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space: Any, model: Any) -> None:
        super().__init__(space, model.core.input_size)
        self.layers = nn.Sequential(model.features, model.encoder)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        return self.layers(observation)


class GRUForLSTM(nn.Module):
    """RecurrentPPO has only LSTMs. This takes one's place, and passes the cell state through unused."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.num_layers = lstm.input_size, lstm.hidden_size, 1
        self.gru = nn.GRU(lstm.input_size, lstm.hidden_size)

    def forward(self, inputs: Tensor, states: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        outputs, hidden = self.gru(inputs, states[0])
        return outputs, (hidden, states[1])


def steps_per_second(config: TrainConfig, *, workers: int, threads: int, seconds: float) -> float:
    """With the environments of all our `workers`, and minibatches of our size. The start is not timed."""
    torch.set_num_threads(threads)
    task, ppo = builders.build_task(config), config.get(PPOConfig)
    ours: Any = builders.model_maker(config, task, task.find_spaces())()
    assert config.envs_per_worker
    peer = RecurrentPPO(
        "MultiInputLstmPolicy",
        Batched(PointNavVectorEnv(workers * config.envs_per_worker, autoreset_mode=AutoresetMode.SAME_STEP)),
        n_steps=ppo.rollout_steps,
        n_epochs=ppo.epochs,
        batch_size=config.envs_per_worker * ppo.rollout_steps // ppo.minibatches,
        device="cpu",
        seed=0,
        policy_kwargs={
            "features_extractor_class": Encoder,
            "features_extractor_kwargs": {"model": ours},
            "lstm_hidden_size": config.get(NetworkConfig).memory,
            "net_arch": [],
            "shared_lstm": True,
            "enable_critic_lstm": False,
            "ortho_init": False,
        },
    )
    policy: Any = peer.policy
    policy.action_net.load_state_dict(ours.heads.policy.state_dict())  # so its episodes are as long as ours
    if config.model == "gru":
        policy.lstm_actor = GRUForLSTM(policy.lstm_actor)
        policy.optimizer = torch.optim.Adam(policy.parameters(), eps=1e-5)
    assert _weights(policy) == _weights(ours)

    peer.learn(1)
    first_step, began = peer.num_timesteps, time.perf_counter()
    while time.perf_counter() - began < seconds:
        peer.learn(1, reset_num_timesteps=False)
    return (peer.num_timesteps - first_step) / (time.perf_counter() - began)


def _weights(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
