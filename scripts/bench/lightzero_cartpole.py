"""Trains LightZero's own CartPole example of EfficientZero for STEPS, and writes result.json.

`efficientzero.py lightzero` runs it in another environment, as LightZero pins versions that clash with ours.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

EPISODES = 100


def score(policy: Any) -> float:
    games = [gymnasium.make("CartPole-v1") for _ in range(EPISODES)]
    playing, total = {game: game.reset(seed=seed)[0] for seed, game in enumerate(games)}, 0.0
    while count := len(playing):
        seen = torch.tensor(np.array(list(playing.values())))
        plans = policy.eval_mode.forward(seen, [np.ones(2)] * count, [-1] * count)
        steps = {game: game.step(int(plans[row]["action"])) for row, game in enumerate(playing)}
        total += sum(float(step[1]) for step in steps.values())
        playing = {game: step[0] for game, step in steps.items() if not (step[2] or step[3])}
    return total / EPISODES


def main() -> None:
    example = importlib.import_module("zoo.classic_control.cartpole.config.cartpole_efficientzero_config")
    entry = importlib.import_module("lzero.entry.train_muzero")
    config, parts = example.main_config, example.create_config
    config.env.update(env_id="CartPole-v1", stop_value=10**6)
    config.policy.update(cuda=False, eval_freq=10**9)  # so that only training is timed
    parts.env_manager.type = "base"  # in this process, whose clock then sees all the work

    counts: dict[str, float] = {"updates": 0}

    class CountingLearner(entry.BaseLearner):  # type: ignore[name-defined]
        def train(self, data: Any, envstep: int) -> Any:
            counts.update(updates=counts["updates"] + 1, env_steps=envstep)
            return super().train(data, envstep)

    vars(entry)["BaseLearner"] = CountingLearner
    start = time.perf_counter()
    policy = entry.train_muzero([config, parts], seed=0, max_env_step=int(sys.argv[1]))
    counts.update(seconds=time.perf_counter() - start, cpu_seconds=time.process_time())
    Path("result.json").write_text(json.dumps(counts | {"return": score(policy)}))


if __name__ == "__main__":
    main()
