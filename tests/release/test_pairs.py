import itertools
from pathlib import Path

import pytest
import torch

import hogwild
from hogwild import builders
from hogwild.config.run import ALGORITHMS
from hogwild.report.page import write_report
from hogwild.tasks.pairs import GYMNASIUM, OBSTACLES, TASK_KINDS, table
from release.small import small

PAIRS = list(itertools.product(TASK_KINDS, ALGORITHMS))


@pytest.fixture(scope="module")
def eqa_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("eqa")


def weights(run):
    return torch.nn.utils.parameters_to_vector(hogwild.load_model(run).parameters())


@pytest.mark.parametrize(("task", "algo"), [pair for pair in PAIRS if pair not in OBSTACLES])
def test_a_pair_trains_resumes_evaluates_and_reports(task, algo, eqa_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.training.run.write_report_after_training", lambda *_, **__: None)
    settings = small(task, algo, eqa_folder) | {"run_dir": tmp_path}
    first = hogwild.train(settings, mode="train")
    before = weights(tmp_path)
    second = hogwild.train(settings, steps=2 * first["env_steps"], mode="train+eval")
    assert second["resumed_from_step"] == first["env_steps"] < second["env_steps"]
    assert 0 < first["updates"] < second["updates"]
    assert not torch.equal(before, weights(tmp_path))

    scenes = None if task == GYMNASIUM else settings.get("eval_scenes", "generated:val")
    assert hogwild.evaluate(tmp_path, scenes=scenes, episodes=3, num_processes=0) == second["eval"]
    page = write_report([tmp_path]).read_text()
    assert algo in page and "random" in page and "are missing" not in page


@pytest.mark.parametrize(("task", "algo"), OBSTACLES)
def test_another_pair_is_refused_with_the_reason_and_the_alternatives(task, algo, tmp_path):
    with pytest.raises(hogwild.InputError) as refusal:
        hogwild.train(task="CartPole-v1" if task == GYMNASIUM else task, algo=algo, run_dir=tmp_path / "run")
    reason, alternatives = str(refusal.value).split("Choose")
    assert OBSTACLES[task, algo] in reason
    assert "ppo" in alternatives and "--task pointnav" in alternatives
    assert not (tmp_path / "run").exists()


def test_the_table_covers_the_catalogue_and_is_the_manuals():
    assert set(ALGORITHMS) == set(builders.RECIPES) and set(TASK_KINDS) == {*builders.TASKS, GYMNASIUM}
    assert table() in (Path(__file__).resolve().parents[2] / "docs/algorithms.md").read_text()
