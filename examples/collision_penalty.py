"""Change PointNav with a wrapper: charge for collisions, show the agent its count, and score it too.

The run starts from the pretrained policy, whose weights for the new input begin at zero.
From the command line:
cd examples; hogwild train --checkpoint pretrained --env.wrappers 'collision_penalty:Careful(cost=0.5)'
"""

import argparse
import functools
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

import hogwild


class Careful(VectorWrapper):
    """Every array has a row for each environment. The step after an episode's end only resets its row."""

    def __init__(self, env: VectorEnv, cost: float = 0.2) -> None:
        super().__init__(env)
        assert isinstance(env.single_observation_space, Dict)
        self.single_observation_space = Dict({**env.single_observation_space, "bumps": Box(0, 1, (1,))})
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.cost = cost

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        self.bumps, self.ended = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        return self.with_bumps(observation), info

    def step(self, actions: Any) -> Any:
        observation, rewards, terminated, truncated, info = self.env.step(actions)
        collided = observation["collided"][:, 0]
        self.bumps, self.ended = np.where(self.ended, 0, self.bumps + collided), terminated | truncated
        info["penalty"] = self.cost * self.bumps  # its last value in an episode becomes a metric
        return self.with_bumps(observation), rewards - self.cost * collided, terminated, truncated, info

    def with_bumps(self, observation: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return observation | {"bumps": np.tanh(self.bumps / 5, dtype=np.float32)[:, None]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fine-tune the pretrained policy with a collision penalty.")
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--eval-episodes", type=int)
    parser.add_argument("--run-dir")
    wrappers = [functools.partial(Careful, cost=0.5)]
    scores = hogwild.train(
        checkpoint="pretrained", lr=2e-4, env={"wrappers": wrappers}, **vars(parser.parse_args())
    )["eval"]
    print(f"spl {scores['spl']:.3f}, collisions {scores['collisions']:.2f}, penalty {scores['penalty']:.2f}")
