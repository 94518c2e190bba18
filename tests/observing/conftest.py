import pytest
import torch

from hogwild.config.schema import TrainConfig
from hogwild.config.typed import plain, updated
from hogwild.runs.checkpoint import Checkpoint
from hogwild.tasks import catalogue


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On a busy machine, torch's threads spend their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def opinionated(tmp_path_factory):
    """Makes a run folder whose untrained policy has strong preferences, which depend on its memory."""

    def make(**settings):
        config = catalogue.with_defaults(updated(TrainConfig(num_processes=0), settings))
        task = catalogue.build_task(config)
        spaces = task.find_spaces()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            weights = catalogue.model_maker(config, task, spaces)().state_dict()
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
            config=plain(config),
            spaces=spaces.describe(),
        )
        run = tmp_path_factory.mktemp("run")
        (run / "checkpoints").mkdir()
        (run / "checkpoints/latest.pt").write_bytes(checkpoint.to_bytes())
        return run

    return make
