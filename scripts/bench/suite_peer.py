"""The peer for suite.py: one of Stable-Baselines3's algorithms with its defaults, on one thread.

It prints its CPU time, imports included, and its returns on the episodes of the given seeds.
"""

import argparse
import json
import pkgutil
import statistics
import time
from typing import Any

import gymnasium
import stable_baselines3
import torch


def make(task: str, wrappers: list[str]) -> gymnasium.Env:
    env = gymnasium.make(task)
    for name in wrappers:
        env = pkgutil.resolve_name(name)(env)
    return env


def play(peer: Any, env: gymnasium.Env, seed: int, *, greedy: bool) -> float:
    (observation, _), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        action = peer.predict(observation, deterministic=greedy)[0]
        observation, reward, terminated, truncated, _ = env.step(action if action.ndim else action.item())
        total, ended = total + float(reward), terminated or truncated
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm")
    parser.add_argument("task")
    parser.add_argument("--wrappers", nargs="*", default=[])
    for name in ("--steps", "--seed", "--first-episode-seed", "--episodes"):
        parser.add_argument(name, type=int, required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)
    kind = getattr(stable_baselines3, options.algorithm)
    peer = kind("MlpPolicy", make(options.task, options.wrappers), seed=options.seed, device="cpu")
    peer.learn(options.steps)
    result = {"cpu_seconds": time.process_time()}
    env = make(options.task, options.wrappers)
    seeds = range(options.first_episode_seed, options.first_episode_seed + options.episodes)
    for name, greedy in (("greedy", True), ("sampled", False)):
        result[name] = statistics.mean(play(peer, env, seed, greedy=greedy) for seed in seeds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
