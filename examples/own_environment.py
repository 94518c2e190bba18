"""Train on a Gymnasium environment of your own, and then play it with the trained policy.

From the command line: cd examples; hogwild train --task own_environment:Dock-v0 --algo ppo
"""

import argparse
from typing import Any

import gymnasium
import numpy as np

import hogwild


class Dock(gymnasium.Env):
    """Steer a point to the origin. Each step costs 1."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-0.2, 0.2, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.position, {}

    def step(self, action: np.ndarray) -> Any:
        self.position = (self.position + action).clip(-1, 1)
        return self.position, -1.0, bool(np.linalg.norm(self.position) < 0.2), False, {}


gymnasium.register("Dock-v0", entry_point=f"{__name__}:Dock", max_episode_steps=50)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--run-dir")
    summary = hogwild.train(task="Dock-v0", algo="ppo", **vars(parser.parse_args()))

    policy, env = hogwild.load_policy(summary["run_dir"]), gymnasium.make("Dock-v0")
    observation = env.reset(seed=0)[0]
    steps, docked, out_of_time = 0, False, False
    while not (docked or out_of_time):
        observation, _, docked, out_of_time = env.step(policy.act(observation))[:4]
        steps += 1
    print(f"{'docked' if docked else 'gave up'} after {steps} steps")
