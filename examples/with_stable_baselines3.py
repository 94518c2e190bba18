"""Our environments under another trainer. It needs: pip install stable-baselines3"""

import argparse

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def houses(scenes: str) -> gymnasium.Env:
    return gymnasium.make("hogwild_envs:PointNav-v0", scenes=scenes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--episodes", type=int, default=50)
    options = parser.parse_args()

    training = make_vec_env(houses, 4, seed=0, env_kwargs={"scenes": "generated:train"})
    agent = PPO("MultiInputPolicy", training, n_steps=128, batch_size=256, seed=0).learn(options.steps)
    held_out = make_vec_env(houses, 1, seed=0, env_kwargs={"scenes": "generated:val"})
    mean, _ = evaluate_policy(agent, held_out, options.episodes, deterministic=False)
    print(f"return {mean:.2f} after {agent.num_timesteps} steps")
