"""Each example runs as a user would run it, from another folder."""

import ast
import json
import re
import subprocess
import sys

import onnxruntime
import pytest

import hogwild
import hogwild_driver
from hogwild.metrics.collector import read_metrics
from hogwild_envs import robot
from release.surface import EXAMPLES, ROOT


@pytest.fixture
def example(tmp_path):
    def run(name, *flags):
        command = [sys.executable, ROOT / "examples" / f"{name}.py", *map(str, flags)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def figure(name, output):
    return float(re.search(rf"{name} (-?[\d.]+)", output)[1])


@pytest.mark.slow
def test_a_new_algorithm_learns_and_is_scored_without_its_code(example, tmp_path):
    learned = figure("return", example("own_algorithm", "--run-dir", "run"))
    # All the training episodes, as the final greedy score varies widely and can be fair without learning.
    totals = read_metrics(tmp_path / "run/metrics.jsonl")[-1]
    assert totals["env_steps"] / totals["episodes"] > 2 * 22  # a random policy lasts 22 steps
    scores = hogwild.evaluate(tmp_path / "run", episodes=20, num_processes=0)
    assert scores["return"] == pytest.approx(learned, abs=0.5)
    assert len((ROOT / "examples/own_algorithm.py").read_text().splitlines()) < 100


@pytest.mark.slow
def test_a_supervised_model_learns(example, tmp_path):
    assert figure("accuracy", example("supervised", "--steps", 100_000, "--run-dir", "run")) > 0.9
    assert "loss/total" in (tmp_path / "run/metrics.jsonl").read_text()
    assert "no environment" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_an_environment_of_ones_own_is_learned(example):
    assert figure("docked after", example("own_environment", "--steps", 20_000)) < 15


@pytest.mark.slow
def test_a_network_of_ones_own_trains(example, tmp_path):
    example("own_network", "--steps", 10_000, "--eval-episodes", 4, "--run-dir", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["updates"] >= 4 and summary["eval"]["episodes"] == 4


@pytest.mark.slow
def test_the_pretrained_policy_finds_its_way_through_a_map_that_it_has_never_seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes = str(ROOT / "data/samples/map.yaml")
    assert hogwild.evaluate(policy="pretrained", scenes=scenes, episodes=40, num_processes=0)["spl"] > 0.6


@pytest.mark.slow
def test_a_map_becomes_an_exported_policy(example, tmp_path):
    flags = ["--steps", 200_000, "--episodes", 60, "--run-dir", "run"]
    output = example("own_map", ROOT / "data/samples/map.yaml", *flags)
    before, after = map(float, re.search(r"([\d.]+) before, ([\d.]+) after", output).groups())
    assert min(before, after) > 0.75 and after != before  # so few steps from scratch would score far less
    assert "scan" in [
        node.name for node in onnxruntime.InferenceSession(tmp_path / "run/policy.onnx").get_inputs()
    ]
    assert json.loads((tmp_path / "run/policy.json").read_text())["body"]["radius_m"] == 0.15


@pytest.mark.slow
def test_stable_baselines3_trains_on_our_environment(example):
    assert figure("after", example("with_stable_baselines3", "--steps", 512, "--episodes", 2)) == 512


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_uses_only_public_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hogwild"):
            public = {module.__name__: set(module.__all__) for module in (robot, hogwild_driver)}
            assert {alias.name for alias in node.names} <= public[node.module]
        elif isinstance(node, ast.alias):
            assert not re.match(r"hogwild\w*\.", node.name)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "hogwild":
            assert node.attr in hogwild.__all__


@pytest.mark.slow
def test_a_collision_penalty_fine_tunes_the_pretrained_policy(example):
    output = example("collision_penalty", "--steps", 20_000, "--eval-episodes", 40)
    assert figure("spl", output) > 0.6
    assert figure("penalty", output) == pytest.approx(0.5 * figure("collisions", output), abs=0.01)


@pytest.mark.slow
def test_an_auxiliary_loss_trains_on_the_fused_path(example, tmp_path):
    example("auxiliary_loss", "--steps", 20_000, "--eval-episodes", 4, "--run-dir", "run")
    assert read_metrics(tmp_path / "run/metrics.jsonl")[-1]["loss/scan_change"] > 0
    assert "(gru, fused)" in (tmp_path / "run/train.log").read_text()
    assert hogwild.evaluate(tmp_path / "run", episodes=2, num_processes=0)["episodes"] == 2


@pytest.mark.slow
def test_a_curriculum_goes_through_its_stages_and_stops_early(example, tmp_path):
    flags = ["--promote-at", 0.3, "--stop-at", 0.3, "--eval-steps", 100_000, "--eval-episodes", 20]
    assert "stopped early" in example("curriculum", *flags, "--run-dir", "run")
    stages = [row["curriculum/sim.max_episode_m"] for row in read_metrics(tmp_path / "run/metrics.jsonl")]
    assert list(dict.fromkeys(stages)) == [3, 8, 30]
