"""Stable-Baselines3, or SBX, which is its interface over JAX."""

import importlib
from typing import Any

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from controllers.course import Peer


def main(peer: Peer) -> None:
    given, settings = peer.given, dict(peer.given.settings)
    torch.set_num_threads(settings.pop("threads", 1))
    envs: VecEnv = make_vec_env(given.task, settings.pop("envs", 1), seed=given.seed)
    normaliser = VecNormalize(envs) if settings.pop("normalise", False) else None
    algorithm = getattr(importlib.import_module(given.package), given.algorithm)
    model = algorithm("MlpPolicy", normaliser or envs, seed=given.seed, **settings)

    def act(observation: Any) -> Any:
        seen = normaliser.normalize_obs(observation) if normaliser else observation
        return model.predict(seen, deterministic=True)[0]

    model.learn(10**9, lambda *_: peer.goes_on(act, model.num_timesteps))


if __name__ == "__main__":
    main(Peer())
