"""Stable-Baselines3's A2C and PPO, which have no memory, and sb3-contrib's RecurrentPPO."""

from types import SimpleNamespace
from typing import Any

from recurrent_ppo import Batched
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from trainers.shared import WIDTHS_WITHOUT_MEMORY, FeatureEnvs, Snapshots, new_model, read_settings


class Encoder(BaseFeaturesExtractor):
    def __init__(self, space: Any, model: Any) -> None:
        super().__init__(space, model.core.input_size)
        self.layers = model.encoder

    def forward(self, vectors: Tensor) -> Tensor:
        return self.layers(vectors)


def build(settings: SimpleNamespace, ours: Any) -> Any:
    common = {
        "env": Batched(FeatureEnvs(settings.envs)),
        "learning_rate": settings.lr,
        "n_steps": settings.rollout,
        "ent_coef": settings.entropy,
        "gae_lambda": 0.9,
        "seed": settings.seed,
        "device": "cpu",
    }
    network: dict[str, Any] = {"net_arch": list(WIDTHS_WITHOUT_MEMORY), "optimizer_kwargs": {"fused": True}}
    if settings.algorithm == "a2c":
        return A2C("MlpPolicy", **common, use_rms_prop=False, normalize_advantage=True, policy_kwargs=network)
    common |= {"n_epochs": settings.epochs, "batch_size": settings.minibatch}
    if settings.algorithm == "ppo":
        return PPO("MlpPolicy", **common, policy_kwargs=network)
    network |= {
        "features_extractor_class": Encoder,
        "features_extractor_kwargs": {"model": ours},
        "lstm_hidden_size": ours.core.hidden_size,
        "net_arch": [],
        "shared_lstm": True,
        "enable_critic_lstm": False,
        "ortho_init": False,
    }
    return RecurrentPPO("MlpLstmPolicy", **common, policy_kwargs=network)


def main(settings: SimpleNamespace) -> None:
    ours = new_model(settings.model)
    peer = build(settings, ours)
    policy = peer.policy
    policy.action_net.load_state_dict(ours.heads.policy.state_dict())
    if settings.model == "mlp":
        parts = {"actor": policy.mlp_extractor.policy_net}
    else:
        parts = {"encoder": policy.features_extractor.layers, "core": policy.lstm_actor}
    actor = nn.ModuleDict(parts | {"heads": nn.ModuleDict({"policy": policy.action_net})})
    snapshots = Snapshots(actor.state_dict)

    def after_step(*_: object) -> bool:
        snapshots.offer(peer.num_timesteps)
        return True

    peer.learn(10**12, after_step)


if __name__ == "__main__":
    main(read_settings())
