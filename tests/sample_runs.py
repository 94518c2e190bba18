"""Fixtures with run folders, for the tests of whatever opens one."""

import dataclasses
import shutil

import pytest
import torch

from evaluation.toys import HOSTILE_RUN, HOSTILE_SCENE, train_navigator
from hogwild import builders
from hogwild.config.resolve import resolve
from hogwild.config.values import flatten
from hogwild.runs.checkpoint import Checkpoint
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack


@pytest.fixture(scope="session")
def two_houses(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "houses.h5"
    houses = [generate_house("val", index, max_rooms=3) for index in range(2)]
    write_pack(path, [dataclasses.replace(houses[0], name=HOSTILE_SCENE), houses[1]])
    return path


@pytest.fixture(scope="session")
def navigator(tmp_path_factory, two_houses):
    """A finished run with four numbered checkpoints. Tests that write use `navigator_copy`."""
    run = tmp_path_factory.mktemp("runs") / HOSTILE_RUN
    train_navigator(run, two_houses, save_steps=1024, keep_checkpoints=10, trace=True)
    return run


@pytest.fixture
def navigator_copy(navigator, tmp_path):
    return shutil.copytree(navigator, tmp_path / "copy")


@pytest.fixture(scope="session")
def opinionated(tmp_path_factory):
    """Makes a run folder whose untrained policy has strong preferences, which depend on its memory."""

    def make(**settings):
        config = resolve(flatten({"num_processes": 0, **settings}))
        task = builders.build_task(config)
        spaces = task.find_spaces()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            weights = builders.model_maker(config, task, spaces)().state_dict()
            if "heads.policy.weight" in weights:
                weights["heads.policy.weight"] *= 2000 if config.model == "lstm" else 600
            if config.task == "pointnav":  # it seldom stops
                weights["heads.policy.weight"][0], weights["heads.policy.bias"][0] = 0, -4
        checkpoint = Checkpoint(
            model=weights,
            optimizer={},
            counters={"env_steps": 1},
            seconds=0.0,
            totals={},
            best=None,
            config=config.plain(),
            spaces=spaces.describe(),
        )
        run = tmp_path_factory.mktemp("run")
        (run / "checkpoints").mkdir()
        (run / "checkpoints/latest.pt").write_bytes(checkpoint.to_bytes())
        return run

    return make
