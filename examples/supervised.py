"""Hogwild for a plain supervised model: tell two spirals apart, with no environment."""

import argparse
from collections.abc import Iterator

import torch
from torch import Tensor, nn

import hogwild

BATCH = 128


class Classifier(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))


def spirals(count: int) -> tuple[Tensor, Tensor]:
    labels, radius = torch.randint(2, (count,)), 0.3 + 2.7 * torch.rand(count)
    angle = 3 * radius + torch.pi * labels + 0.2 * torch.randn(count)
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1), labels


def fit(model: nn.Module, worker: hogwild.Worker) -> Iterator[int]:
    """Each worker's torch has a seed of its own. To share out a dataset, use `worker.index` and `.count`."""
    while True:
        points, labels = spirals(BATCH)
        loss = nn.functional.cross_entropy(model(points), labels)
        loss.backward()
        worker.log("loss/total", loss)
        yield BATCH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="examples, over all workers")
    parser.add_argument("--run-dir")
    options = vars(parser.parse_args())
    summary = hogwild.train(task="none", model="__main__:Classifier", algo="__main__:fit", lr=1e-2, **options)
    points, labels = spirals(2000)
    guesses = hogwild.load_model(summary["run_dir"])(points).argmax(1)
    print(f"accuracy {(guesses == labels).float().mean():.3f}")
