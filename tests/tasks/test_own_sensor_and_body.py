"""The examples of a new sensor and of a new body, from their kernels to an exported policy."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

import hogwild
from envs.plans import box, follow, one_episode, room
from hogwild.cli.main import main
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.pointnav import PointNavVectorEnv
from release.small import HOUSES

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
CHOICES = {
    "own_sensor": {"sensors": ["own_sensor:SONAR"], "sim": {"max_steps": 8}},
    "own_body": {"sim": {"control": "own_body:OMNI", "max_steps": 8}},
}


@pytest.fixture(autouse=True)
def _examples_are_importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def test_the_sonar_hears_the_nearest_thing_in_each_beam():
    post = box(5, 2 + 2 * math.tan(math.radians(15)), 0.2)  # met by the left edge of the middle beam
    run = one_episode(room(objects=[post]), (3, 2), 0, (7, 5), sensors=["own_sensor:SONAR"])
    assert run.reset()["sonar"][0] == pytest.approx([4, 1.9 / math.cos(math.radians(15)), 2], abs=1e-3)
    assert follow(run, [2] * 9)["sonar"][:2] == pytest.approx([3, 4], abs=1e-3)  # after a quarter turn


def test_the_omnidirectional_base_steps_sideways_and_back_until_a_wall_stops_it():
    run = one_episode(room(), (3, 0.5), 0, (7, 5), control="own_body:OMNI")
    action = {name: index for index, name in enumerate(run.task.body.action_names)}
    follow(run, [action["left"], action["back"], action["back"]])
    assert run.poses()[0] == pytest.approx([2.5, 0.75, 0])
    assert follow(run, [action["right"]] * 3)["collided"]
    assert run.poses()[0] == pytest.approx([2.5, 0.1, 0], abs=0.01)
    assert run.step([action["stop"]])[1].all()


@pytest.mark.slow
@pytest.mark.parametrize("example", CHOICES)
def test_the_script_trains_with_workers(example, tmp_path):
    flags = ["--steps", "4000", "--eval-episodes", "2", "--run-dir", "run"]
    command = [sys.executable, EXAMPLES / f"{example}.py", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "fused" in done.stderr and "success" in done.stdout, done.stderr
    assert "The baselines are missing" not in (tmp_path / "run/report.html").read_text()


def train(folder, example, **more):
    settings = {"scenes": HOUSES, "steps": 256, "envs_per_worker": 4, "eval_episodes": 2, "num_processes": 0}
    return hogwild.train(settings | CHOICES[example] | more, run_dir=folder)


@pytest.mark.slow
@pytest.mark.parametrize("example", CHOICES)
def test_a_run_is_scored_filmed_reported_loaded_and_exported(example, tmp_path):
    run = tmp_path / "run"
    train(run, example, num_processes=1)
    films = {"video": tmp_path / "films", "video_count": 1}
    assert hogwild.evaluate(run, scenes=HOUSES, episodes=3, num_processes=1, **films)["episodes"] == 3
    assert len(list(films["video"].iterdir())) == 1
    main(["report", str(run)])
    assert "random" in (run / "report.html").read_text()

    inputs = [node.name for node in onnxruntime.InferenceSession(hogwild.export_policy(run)).get_inputs()]
    description, policy = json.loads((run / "policy.json").read_text()), hogwild.load_policy(run, seed=0)
    if example == "own_sensor":
        assert "sonar" in inputs and description["inputs"]["sonar"]["unit"] == "m"
        seen, actions = {"sonar": [1, 2, 3]}, 4
    else:
        assert description["actions"]["names"][3] == "left" and description["actions"]["step_m"] == 0.25
        seen, actions = {"scan": [2] * 32}, 7
    assert max(policy.act(seen | {"goal": [3, 0]}) for _ in range(100)) == actions - 1


def test_imitation_with_a_body_that_the_expert_does_not_know_is_refused_before_the_run_begins(tmp_path):
    with pytest.raises(InputError, match="no expert for this body"):
        train(tmp_path / "run", "own_body", algo="imitation")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("example", CHOICES)
def test_it_trains_in_the_fused_rollout(example, tmp_path, monkeypatch):
    counted = []
    count_steps = PointNavVectorEnv.count_steps

    def counting(envs, steps, episodes):
        counted.append(steps * envs.num_envs if steps > 1 else 0)
        count_steps(envs, steps, episodes)

    monkeypatch.setattr(PointNavVectorEnv, "count_steps", counting)
    summary = train(tmp_path, example, mode="train", steps=1024)
    assert sum(counted) > summary["env_steps"] / 3  # the plain loop plays the timed rollouts


@pytest.mark.slow
@pytest.mark.parametrize("example", CHOICES)
def test_its_module_is_imported_from_the_run_folder_only_with_trust(example, tmp_path, monkeypatch):
    train(tmp_path, example, mode="train")
    shutil.copy(EXAMPLES / f"{example}.py", tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(EXAMPLES)])
    monkeypatch.delitem(sys.modules, example)
    monkeypatch.chdir(tmp_path)
    for use in (hogwild.load_policy, hogwild.evaluate, lambda run: hogwild.train(run_dir=run)):
        with pytest.raises(InputError, match="--trust-code"):
            use(tmp_path)
    main(["report", "."])
    assert example not in sys.modules
    hogwild.load_policy(tmp_path, trust_code=True)
    assert Path(sys.modules[example].__file__).parent == tmp_path
