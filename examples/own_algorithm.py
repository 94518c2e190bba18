"""A new algorithm: advantage-weighted regression (Peng et al., 2019), on fresh rollouts.

It gets the workers, the evaluator, checkpoints, metrics and the report from the engine:

    python examples/own_algorithm.py
    cd examples; hogwild train --algo own_algorithm:awr --task CartPole-v1
"""

import argparse
from collections.abc import Iterator

from torch import nn

import hogwild

GAMMA, LAMBDA = 0.98, 0.9
MAX_WEIGHT, ENTROPY_WEIGHT = 20.0, 0.01


def awr(model: nn.Module, worker: hogwild.Worker) -> Iterator[int]:
    """Imitate the agent's own actions, each in proportion to the exponential of its advantage."""
    for rollout in worker.rollouts(16):
        advantages = rollout.advantages(GAMMA, LAMBDA)
        weights = ((advantages - advantages.mean()) / (advantages.std() + 1e-6)).exp().clamp(max=MAX_WEIGHT)
        errors = rollout.values.detach() + advantages - rollout.values
        losses = -weights * rollout.log_probs + 0.5 * errors**2 - ENTROPY_WEIGHT * rollout.entropies
        loss = (losses * rollout.valid).mean()
        with worker.stage("backward pass"):
            loss.backward()
        worker.log("loss/total", loss)
        yield rollout.env_steps  # the engine pushes the gradient, and pulls newer weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train CartPole with advantage-weighted regression.")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--run-dir")
    summary = hogwild.train(task="CartPole-v1", algo="__main__:awr", lr=3e-3, **vars(parser.parse_args()))
    print(f"return {summary['eval']['return']:.0f}")
