"""A policy of velocity commands, from training to a robot."""

import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

import hogwild
from hogwild.config.request import Request
from hogwild.config.resolve import with_defaults
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.filming import record_trajectories
from hogwild.export.onnx_file import write_onnx
from hogwild.report import page
from hogwild.report.episodes import count_outcomes
from hogwild.report.results import results_from_files
from hogwild.report.run_files import read_run
from hogwild.runs.checkpoint import find_checkpoint
from hogwild.training.preparation import prepare
from hogwild.video import top_down
from hogwild.video.frames import WIDTH, draw_panel
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError

HOUSES = str(Path(__file__).parents[2] / "data/samples/houses.h5")
SIM = {"control": "velocity", "max_speed_m_s": 0.5, "max_turn_deg_s": 90.0, "period_s": 0.5, "max_steps": 20}
QUICK = {"num_processes": 0, "scenes": "generated:train:2", "steps": 512, "envs_per_worker": 4}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driving") / "run"
    hogwild.train(algo="ppo", sim=SIM, run_dir=folder, eval_scenes=HOUSES, eval_episodes=4, **QUICK)
    return folder


@pytest.mark.slow
def test_evaluation_and_the_report_take_the_control_from_the_run(run):
    scores = hogwild.evaluate(run, scenes=HOUSES, episodes=4, num_processes=0)
    assert scores == json.loads((run / "summary.json").read_text())["eval"]
    text = (run / "report.html").read_text()
    assert "goal-follower" in text and "data:image/webp" in text


@pytest.mark.slow
@pytest.mark.parametrize(("speed", "kind"), [(0.9, "timed out"), (1.1, "stuck")])
def test_a_driver_is_stuck_by_the_measure_of_its_own_top_speed(tmp_path, run, monkeypatch, speed, kind):
    """It has covered 1 m in 20 steps, each of half a second."""
    files = read_run(run, "run")
    files.config["sim"]["max_speed_m_s"] = speed
    found, counted = results_from_files(files), []
    found.rows = [found.rows[0] | {"success": 0, "stopped": 0, "collisions": 0, "steps": 20, "path_m": 1}]
    monkeypatch.setattr(page, "count_outcomes", lambda *both: counted.append(count_outcomes(*both)))
    page.write_page([found], tmp_path / "report.html")
    assert counted[0].failures[kind] == 1


@pytest.mark.slow
def test_python_and_onnx_give_the_same_commands(run):
    policy = hogwild.load_policy(run, greedy=True)
    actions = policy.description["actions"]
    assert (actions["unit"], actions["period_s"]) == (["m/s", "rad/s"], 0.5)
    assert actions["stop_below"] == pytest.approx([0.05, math.pi / 20])
    assert actions["low"] + actions["high"] == pytest.approx([0, -math.pi / 2, 0.5, math.pi / 2])
    session = onnxruntime.InferenceSession(write_onnx(run)[0])
    env = gymnasium.make("hogwild_envs:PointNav-v0", scenes=HOUSES, **SIM)
    seen, state = env.reset(seed=0)[0], np.zeros((1, 64), np.float32)
    for _ in range(10):
        inputs = {name: part[None] for name, part in seen.items()}
        exported, _, state = session.run(None, inputs | {"recurrent_state": state})
        del seen["previous_action"]  # which the policy remembers
        command = policy.act(seen)
        assert command == pytest.approx(exported[0], abs=1e-6)
        seen = env.step(command)[0]


@pytest.mark.parametrize(
    ("mean", "deviation", "advised"),
    [(0.0, 0.1, 0.1), (0.0, 2.0, 0.25), (1.0, 2.0, 0.125), (4.0, 2.0, 0.0), (-4.0, 2.0, 0.0)],
)
def test_an_export_advises_only_a_little_noise_and_none_where_the_policy_is_sure(
    tmp_path, run, mean, deviation, advised
):
    """All three are in halves of the range. A trained driver's deviation is about 2."""
    checkpoint = find_checkpoint(run)[1]
    checkpoint.model["heads.policy.weight"][:] = 0
    checkpoint.model["heads.policy.bias"][:] = mean
    checkpoint.model["heads.log_std"][:] = math.log(deviation)
    (tmp_path / "wide.pt").write_bytes(checkpoint.to_bytes())
    session = onnxruntime.InferenceSession(write_onnx(tmp_path / "wide.pt")[0])
    inputs = {entry.name: np.ones([1, *entry.shape[1:]], np.float32) for entry in session.get_inputs()}
    assert session.run(["deviation"], inputs)[0][0] == pytest.approx([advised / 4, advised * math.pi / 2])
    assert json.loads((tmp_path / "policy.json").read_text())["actions"]["selection"] == "sample"


@pytest.mark.parametrize(
    ("stored", "given", "limit"),
    [
        ({"period_s": 0.2}, {}, 2500),
        ({"period_s": 0.2}, {"period_s": 0.5}, 1000),
        ({"period_s": 0.2}, {"period_s": 0.5, "max_steps": 500}, 500),
        ({"period_s": 0.2, "max_steps": 70}, {"period_s": 0.5}, 70),
        ({"period_s": 0.2, "max_steps": 500}, {"period_s": 0.2, "sliding": False}, 500),
        ({"period_s": 0.2, "max_steps": 500}, {"period_s": 0.1}, 5000),
    ],
)
def test_a_runs_default_step_limit_follows_its_period(stored, given, limit):
    trained = with_defaults(hogwild.TrainConfig(sim={"control": "velocity"} | stored))
    assert trained.get(SimConfig).changed(**given).max_steps == limit


def test_scoring_and_fine_tuning_at_another_period_move_the_step_limit(opinionated):
    start, sim = opinionated(sim={"control": "velocity"}), {"period_s": 0.2}
    scoring = hogwild.EvalConfig(checkpoint=start, scenes=HOUSES, episodes=1, sim=sim)
    assert prepare_evaluation(scoring).player.episodes.sim.max_steps == 2500
    tuning = hogwild.TrainConfig(checkpoint=start, mode="train", sim=sim, **QUICK)
    assert prepare(Request.of(tuning), None).config.get(SimConfig).max_steps == 2500


def test_a_video_shows_each_command():
    config = hogwild.EvalConfig(policy="oracle", scenes=HOUSES, episodes=1, sim={"control": "velocity"})
    (walk,) = record_trajectories(prepare_evaluation(config).player, None, [0])

    def filled(command):
        """Pixels of the speed gauge, and of the turn gauge's left and right halves."""
        step = next(k for k, action in enumerate(walk.actions) if np.sign(action).tolist() == command)
        row = (np.array(draw_panel(walk, step))[438] == top_down.PATH).all(axis=1)
        return [part.sum() > 30 for part in np.split(row, [WIDTH // 2, 196])]

    assert filled([1, 0]) == [True, False, False]
    assert filled([0, -1]) == [False, False, True]
    assert filled([0, 0]) == [False, False, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "objectnav"}, "only for PointNav"),
        ({"task": "explore"}, "only for PointNav"),
        ({"task": "eqa"}, "only for PointNav"),
        ({"algo": "imitation"}, "chooses one of a few actions"),
        ({"backend": "habitat"}, "--backend builtin"),
    ],
)
def test_what_takes_only_steps_refuses_commands(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        hogwild.train(sim={"control": "velocity"}, run_dir=tmp_path / "run", **QUICK, **settings)
