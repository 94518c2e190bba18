import itertools

import pytest
import torch

import hogwild
from hogwild import registry
from hogwild.report.page import write_report
from hogwild.tasks.pairs import pairs_table
from release.small import GYMNASIUM, small

TASKS = ("pointnav", "robot", "objectnav", "explore", "eqa", GYMNASIUM)
PAIRS = list(itertools.product(TASKS, registry.ALGORITHMS))
# Written out, so that a slip in a spec's offers or needs shows.
OBSTACLES = {
    **{(task, "imitation"): "no expert" for task in ("robot", "explore", GYMNASIUM)},
    ("explore", "efficientzero"): "depends on the whole past",
    **{(task, algo): "continuous" for task in ("robot", "objectnav", "explore") for algo in ("sac", "svg")},
    **{("eqa", algo): "own networks" for algo in ("dqn", "rainbow", "sac", "svg", "efficientzero")},
}


@pytest.fixture(scope="module")
def eqa_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("eqa")


def weights(run):
    return torch.nn.utils.parameters_to_vector(hogwild.load_model(run).parameters())


@pytest.mark.slow
@pytest.mark.parametrize(("task", "algo"), [pair for pair in PAIRS if pair not in OBSTACLES])
def test_a_pair_trains_resumes_evaluates_and_reports(task, algo, eqa_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.report.page.write_report_after_training", lambda *_, **__: None)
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


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize(("task", "algo"), [pair for pair in PAIRS if pair not in OBSTACLES])
def test_a_pair_trains_on_a_gpu_and_resumes_on_the_cpu(task, algo, eqa_folder, tmp_path):
    settings = small(task, algo, eqa_folder) | {"run_dir": tmp_path, "mode": "train"}
    first = hogwild.train(settings, device="cuda")
    before = weights(tmp_path)
    second = hogwild.train(settings, steps=2 * first["env_steps"], device="cpu")
    assert 0 < first["updates"] < second["updates"]
    assert before.isfinite().all() and not torch.equal(before, weights(tmp_path))


@pytest.mark.parametrize(("task", "algo"), OBSTACLES)
def test_another_pair_is_refused_with_the_reason_and_the_alternatives(task, algo, tmp_path):
    with pytest.raises(hogwild.InputError) as refusal:
        chosen = {GYMNASIUM: {"task": "CartPole-v1"}, "robot": {"robot": "jackal"}}.get(task, {"task": task})
        hogwild.train(chosen, algo=algo, run_dir=tmp_path / "run")
    reason, alternatives = str(refusal.value).split("Choose")
    assert OBSTACLES[task, algo] in reason
    assert "ppo" in alternatives and "--task pointnav" in alternatives
    assert not (tmp_path / "run").exists()


def test_the_table_follows_the_specs():
    rows = pairs_table().splitlines()
    assert rows[0] == "| `--algo` | pointnav | robot | objectnav | explore | eqa | gymnasium | atari |"
    assert "| `imitation` | with discrete actions | no | yes | no | yes | no | no |" in rows
    assert "| `ppo` | yes | yes | yes | yes | yes | yes | yes |" in rows
