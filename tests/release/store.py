"""Write a tiny file of each format, and what it holds, into a new folder.

    PYTHONPATH=tests python tests/release/store.py tests/release/stored/VERSION

A folder that has been released is never written again: later versions must open it as it is.
"""

import json
import math
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import torch

import hogwild
from hogwild.algorithms.rewards.concept_predictor import read_predictor
from hogwild.cli.main import main
from hogwild.export.description import describe
from hogwild.export.onnx_file import PolicyGraph
from hogwild.registry import ALGORITHMS
from hogwild.runs.eval_log import read_eval_logs
from hogwild.runs.folder import RunFolder
from hogwild.runs.trained import load_trained
from hogwild_envs.scenes.episodes import read_episodes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.eqa.question_files import read_questions
from release.small import GYMNASIUM, small

GENERATED = {"scenes": "generated:train:2", "eval_scenes": "generated:val:2"}
RUN = small("pointnav", "dqn") | GENERATED
CHECKPOINTS = {
    algo: small("pointnav", algo) | GENERATED if algo in ("a3c", "imitation") else small(GYMNASIUM, algo)
    for algo in ALGORITHMS
    if algo != RUN["algo"]
}


def behaviour(path):
    """A policy's outputs for fixed inputs, and the size of all its weights."""
    trained = load_trained(path).standing_alone()
    description = describe(trained)
    shapes = [entry["shape"][1:] for entry in description["inputs"].values()]
    inputs = [(1 + torch.arange(math.prod(shape))).sin().square().reshape(1, *shape) for shape in shapes]
    outputs = PolicyGraph(trained, description)(*inputs)
    return [*torch.cat([output.flatten() for output in outputs]).tolist()[:8], size(trained.model)]


def size(model):
    return sum(tensor.double().abs().sum().item() for tensor in model.state_dict().values())


def contents(folder):
    """By file, some numbers and words that depend on all its parts."""
    house = open_scenes(str(folder / "houses.h5")).load(0)
    shown = read_questions(folder / "questions.h5").demonstrations
    return {
        **{f"{algo}.pt": behaviour(folder / f"{algo}.pt") for algo in CHECKPOINTS},
        "run": behaviour(folder / "run"),
        "run/eval": [
            line["scores"]["return"] for book in read_eval_logs(RunFolder(folder / "run")) for line in book
        ],
        "concepts.pt": [size(read_predictor(folder / "concepts.pt"))],
        "houses.h5": [
            house.name,
            house.floor_shape().area,
            float(house.walls.segments.sum()),
            len(house.doors),
            *(room.kind for room in house.rooms),
            *(f"{thing.colour_name} {thing.category}" for thing in house.objects[:8]),
        ],
        "episodes.json.gz": [
            float(number)
            for one in read_episodes(folder / "episodes.json.gz")
            for number in (*one.start, *one.goal)
        ],
        "questions.h5": [
            part for one in shown for part in (one.question, one.answer, len(one), float(one.poses.sum()))
        ],
    }


def store(folder):
    folder.mkdir(parents=True)
    for algo, settings in CHECKPOINTS.items():
        hogwild.train(settings, run_dir=algo, mode="train", optimizer={"kind": "adam"})
        shutil.copy(f"{algo}/checkpoints/latest.pt", folder / f"{algo}.pt")
    hogwild.train(RUN, run_dir="run", replay={"keep": True}, keep_checkpoints=0, optimizer={"kind": "adam"})
    main(["eval", "--watch", "run", "--num-processes", "0"])
    main(["concepts", "--concepts=3", "--walks=1", "--updates=1", "--out", str(folder / "concepts.pt")])
    shutil.copytree(
        "run", folder / "run", ignore=shutil.ignore_patterns("report.html", "tensorboard", "best.pt", ".*")
    )
    main(["scenes", "generate", "--count", "1", "--out", str(folder / "houses.h5")])
    main(["scenes", "episodes", "generated:val:1", "--count=2", "--out", str(folder / "episodes.json.gz")])
    few = "--eqa.houses 24 --eqa.questions-per-house 1 --eqa.min-occurrences 1 --eqa.min-entropy 0"
    main(["eqa", "build", "--out", "questions", "--eqa.data", "eqa", *few.split()])
    shutil.copy("questions/train.h5", folder / "questions.h5")
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in contents(folder).items()]
    (folder / "contents.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    destination = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        store(destination)
