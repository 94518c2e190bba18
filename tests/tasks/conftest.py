import itertools

import pytest

import hogwild


@pytest.fixture
def train_awkward(tmp_path):
    """Trains one of `awkward_envs` in this process, in a new folder each time."""
    numbers = itertools.count()

    def train(name, kwargs=None, env=None, **settings):
        task = f"tasks.awkward_envs:Awkward{name}-v0" if isinstance(name, str) else name
        usual = {
            "algo": "ppo",
            "steps": 4000,
            "num_processes": 0,
            "run_dir": tmp_path / f"run{next(numbers)}",
        }
        return hogwild.train(usual | settings, task=task, env={"kwargs": kwargs, **(env or {})})

    return train
