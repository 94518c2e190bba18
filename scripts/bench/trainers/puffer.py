"""PufferLib's trainer, with its LSTM wrapper and a native environment."""

import configparser
import contextlib
import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pufferlib
from pufferlib import models, pufferl
from torch import Tensor, nn

from trainers.shared import FeatureEnvs, Snapshots, new_model, read_settings

REWARD_SCALE = 0.4  # it clips rewards to ±1, and a success earns 2.5


class Agents(pufferlib.PufferEnv):
    def __init__(self, count: int) -> None:
        self._envs, self.num_agents = FeatureEnvs(count), count
        self.agents_per_batch = count
        self.single_observation_space = self._envs.single_observation_space
        self.single_action_space = self._envs.single_action_space
        super().__init__()

    def reset(self, seed: int | None = None) -> Any:
        self.observations[:] = self._envs.reset(seed=seed)[0]
        return self.observations, []

    def step(self, actions: Any) -> Any:
        self.observations[:], rewards, terminated, truncated, _ = self._envs.step(actions)
        self.rewards[:] = REWARD_SCALE * rewards
        self.terminals[:] = terminated | truncated  # its advantages know no other end
        return self.observations, self.rewards, self.terminals, self.truncations, []


class AroundMemory(nn.Module):
    is_continuous = False

    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.encoder, self.heads = ours.encoder, ours.heads

    def encode_observations(self, vectors: Tensor, state: Any = None) -> Tensor:
        return self.encoder(vectors)

    def decode_actions(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads(hidden, hidden)


def its_defaults() -> dict[str, Any]:
    parser, values = configparser.ConfigParser(), dict[str, Any]()
    parser.read(Path(pufferlib.__file__).parent / "config" / "default.ini")
    for name, text in parser["train"].items():
        values[name] = text
        with contextlib.suppress(ValueError):
            values[name] = json.loads(text.lower())
    return values


def main(settings: SimpleNamespace) -> None:
    ours, envs = new_model("lstm", settings.sizes), Agents(settings.envs)
    policy = models.LSTMWrapper(envs, AroundMemory(ours), ours.core.input_size, ours.core.hidden_size)
    # The wrapper has zeroed the bias on stop.
    ours.heads.load_state_dict(new_model("lstm", settings.sizes).heads.state_dict())
    ours.core = policy.cell
    config = its_defaults() | {
        "env": "pointnav",
        "device": "cpu",
        "use_rnn": True,
        "seed": settings.seed,
        "total_timesteps": 10**10,
        "checkpoint_interval": 10**9,
        "anneal_lr": False,
        "gamma": settings.gamma,
        "optimizer": settings.optimizer,
        "learning_rate": settings.lr,
        "ent_coef": settings.entropy,
        "bptt_horizon": settings.rollout,
        "update_epochs": settings.epochs,
        "minibatch_size": settings.minibatch,
    }
    config |= settings.config
    pufferl.PuffeRL.print_dashboard = lambda *_, **__: None  # drawing it would cost the peer time
    trainer, snapshots = pufferl.PuffeRL(config, envs, policy), Snapshots(ours.state_dict)
    while True:
        trainer.evaluate()
        trainer.train()
        snapshots.offer(trainer.global_step)


if __name__ == "__main__":
    main(read_settings())
