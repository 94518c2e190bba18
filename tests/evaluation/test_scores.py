"""A score says where it is from and what it leaves out, and the clock says how long training took."""

import csv
import errno
import itertools
import json
import shutil
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import hogwild
from hogwild.cli.main import main
from hogwild.engine.worker import MIN_FIRST_WORK_SECONDS
from hogwild.evaluation.scores import interval, summarise
from hogwild.processes import machine as clock
from hogwild.report.run_files import read_run
from hogwild.runs.folder import read_episode_table, write_episode_table
from hogwild.runs.inputs import validation_origin
from hogwild.tasks.gymnasium.episodes import first_episode_seed
from hogwild.training.validation import Validation
from hogwild_envs import files

SAMPLES = Path(__file__).resolve().parents[2] / "data" / "samples"
NAVIGATION = {"num_processes": 0, "steps": 32, "envs_per_worker": 1, "eval_episodes": 2}
TOY = {"num_processes": 0, "envs_per_worker": 2, "a3c": {"rollout_steps": 8}, "eval_episodes": 6}
STEP_SECONDS = 0.02


class Toy(gymnasium.Env):
    """Pays 1 on each of three steps. An episode whose seed is a multiple of `every` goes as `odd` says."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, odd=None, every=2):
        self.odd, self.every = odd, every

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.kind = 0, self.odd if seed is not None and seed % self.every == 0 else None
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        time.sleep(STEP_SECONDS if self.odd == "slow" else 0)
        reward = {"nan": np.nan, "inf": -np.inf}.get(self.kind, 1.0) if self.steps == 2 else 1.0
        return np.zeros(1, np.float32), reward, self.steps == 3 and self.kind != "endless", False, {}


def toy(odd, every=2, **spec):
    name = f"Toy_{odd}_{every}_{len(spec)}-v0"
    if name not in gymnasium.registry:
        gymnasium.register(name, Toy, kwargs={"odd": odd, "every": every}, **spec)
    return name


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(task, *flags):
    main(["eval", "--policy", "random", "--task", task, "--episodes", "6", "--num-processes", "0", *flags])


@pytest.mark.parametrize("odd", ["nan", "inf"])
def test_episodes_with_a_non_finite_reward_are_counted_and_not_scored(odd, capfd):
    score(toy(odd), "--json")
    scores = json.loads(capfd.readouterr().out)
    assert (scores["return"], scores["episodes"]) == (3, 3)
    assert scores["invalid_episodes"] == {"non-finite reward": 3}
    score(toy(odd, every=1))
    shown = capfd.readouterr().out
    assert "6 with 'non-finite reward'" in shown and "return" not in shown


def test_invalid_episodes_never_choose_the_best_checkpoint():
    result = hogwild.train(task=toy("nan", every=1), steps=16, run_dir="run", **TOY)
    assert result["best"] is None and not Path("run/checkpoints/best.pt").exists()
    assert result["eval"]["episodes"] == 0 and "return" not in result["eval"]
    assert "6 with &#39;non-finite reward&#39;" in Path("run/report.html").read_text()


def test_episodes_that_we_cut_are_counted_and_shown(capfd):
    result = hogwild.train(task=toy("endless"), steps=16, run_dir="run", eval_max_steps=5, **TOY)
    assert (result["eval"]["cut_episodes"], result["eval"]["return"]) == (3, 4)
    assert "cut at --eval-max-steps" in Path("run/report.html").read_text()
    score(toy("endless"), "--eval-max-steps", "3")  # those that end just then were not cut
    assert "until then: 3." in capfd.readouterr().out
    score(toy("endless", max_episode_steps=5), "--json")
    assert json.loads(capfd.readouterr().out)["cut_episodes"] == 0


def test_different_seeds_draw_different_episodes():
    seeds = {*range(5000), *(2**power + more for power in range(32) for more in (0, 1)), 2**32 - 1}
    firsts = sorted(first_episode_seed(seed) for seed in seeds)
    assert min(after - before for before, after in itertools.pairwise(firsts)) > 1000
    assert firsts[0] == 2**31 == first_episode_seed(0) and firsts[-1] + 10**6 < 2**32


@pytest.mark.slow
def test_the_users_own_scenes_choose_the_best_checkpoint_and_are_labelled(capfd):
    for copy in ("mine", "copy"):
        Path(copy).mkdir()
        for name in ("map.yaml", "map.png"):
            shutil.copy(SAMPLES / name, copy)
    result, mine = hogwild.train(scenes="mine", run_dir="run", **NAVIGATION), str(Path("mine").resolve())
    for scores in (result["eval"], result["best"]):
        assert (scores["scenes"], scores["seen_in_training"]) == (mine, True)
    assert {row["scene"] for row in read_episode_table(Path("run/episodes.csv"))} == {"mine/map"}
    assert f"validation episodes in {mine} (seen in training)" in Path("run/report.html").read_text()

    capfd.readouterr()
    for scenes, seen in [
        ("mine/map.yaml", True),
        ("copy", True),
        (SAMPLES / "plan.json", False),
        (None, False),
    ]:
        flags = ["--scenes", str(scenes)] if scenes else []
        main(["eval", "--checkpoint", "run", "--episodes", "1", "--num-processes", "0", *flags])
        label = " (seen in training)" if seen else ""
        assert capfd.readouterr().out.startswith(
            f"Scores in {scenes or 'generated:test'}{label}, sliding off\n"
        )


@pytest.mark.parametrize(("file", "seen"), [(None, True), ("val.json", None), ("train.json", True)])
def test_splits_that_share_a_folder_of_scenes_are_not_called_seen(file, seen):
    files = {"train_episodes": "train.json", "val_episodes": file}
    origin = validation_origin({"scenes": "gibson", "eval_scenes": "gibson", "habitat": files}, {})
    assert origin["seen_in_training"] is seen


def test_a_pack_is_not_called_held_out_from_houses_that_it_may_hold():
    Path("houses.h5").touch()
    assert (
        validation_origin({"scenes": "houses.h5", "eval_scenes": "generated:train"}, {})["seen_in_training"]
        is None
    )


@pytest.mark.slow
def test_generated_houses_keep_their_held_out_split(caplog, capfd):
    caplog.set_level("INFO", "hogwild")
    scores = hogwild.train(scenes="generated:train:2", run_dir="run", **NAVIGATION)["eval"]
    assert (scores["scenes"], scores["seen_in_training"]) == ("generated:val", False)
    assert "Scoring the final weights: 0 of 2 episodes" in caplog.text
    main(["status", "run"])
    assert capfd.readouterr().out.endswith("at step 32 in generated:val, sliding off\n")
    again = hogwild.evaluate("run", scenes="generated:train:1", episodes=1, num_processes=0)
    assert again["seen_in_training"]


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "'=1", "''-1"])
def test_a_name_like_a_formula_stays_text(name):
    write_episode_table(Path("a.csv"), [{"episode_id": name, "scene": "'plain", "return": -1.5}])
    with Path("a.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == [f"'{name}", "'plain", "-1.5"]
    assert read_episode_table(Path("a.csv")) == [{"episode_id": name, "scene": "'plain", "return": "-1.5"}]


def test_a_report_reads_such_a_scene_by_its_own_name():
    shutil.copy(SAMPLES / "plan.json", "=1+1.json")
    hogwild.train(scenes="=1+1.json", run_dir="run", **NAVIGATION)
    assert ",'=1+1," in Path("run/episodes.csv").read_text()
    assert {row["scene"] for row in read_run(Path("run"), "run").rows} == {"=1+1"}


@pytest.fixture
def full_disk(monkeypatch):
    def refuse(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "_sync", refuse)


def test_a_full_disk_does_not_lose_an_evaluations_scores(full_disk, capfd):
    score(toy(None), "--json")
    assert json.loads(capfd.readouterr().out)["return"] == 3
    with pytest.raises(SystemExit) as stop:
        score(toy(None), "--json", "--out", "rows.csv")
    out, errors = capfd.readouterr()
    assert stop.value.code == 1 and json.loads(out)["return"] == 3 and "No space left" in errors


def test_a_full_disk_does_not_lose_a_runs_final_scores(request, monkeypatch, capfd):
    def fill_and_score(*arguments, score=Validation.score_final):
        request.getfixturevalue("full_disk")
        return score(*arguments)

    monkeypatch.setattr(Validation, "score_final", fill_and_score)
    with pytest.raises(SystemExit) as stop:
        main(f"train --task {toy(None)} --steps 1 --num-processes 0 --eval-episodes 2".split())
    assert stop.value.code == 1 and "return                    3.000" in capfd.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_the_clock_counts_all_of_a_slow_environments_steps(workers, monkeypatch):
    monkeypatch.setattr(clock, "LONGEST_TICK_SECONDS", 0.25)
    settings = TOY | {"num_processes": workers, "a3c": {"rollout_steps": 25}, "mode": "train"}
    result = hogwild.train(task=toy("slow"), steps=100, **settings)
    assert result["seconds"] >= 0.85 * result["env_steps"] * STEP_SECONDS  # the clock may itself be held up


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_minutes_end_a_first_rollout_that_would_outlast_them(workers, caplog):
    settings = TOY | {"num_processes": workers, "a3c": {"rollout_steps": 4096}, "mode": "train"}
    result = hogwild.train(task=toy("slow"), minutes=0.01, **settings)
    assert (
        result["env_steps"] == result["worker_restarts"] == 0 and result["seconds"] >= MIN_FIRST_WORK_SECONDS
    )
    assert "nothing was learned" in caplog.text


def test_minutes_end_a_slow_rollout_in_this_process(monkeypatch):
    now = iter(itertools.count(0, 1.0))  # each reading, of which each step makes one, finds a second gone
    monkeypatch.setattr(clock.TrainingClock, "now", lambda _: next(now))
    settings = TOY | {"a3c": {"rollout_steps": 100}, "mode": "train"}
    result = hogwild.train(task=toy(None), minutes=0.5, **settings)
    assert (result["status"], result["seconds"], result["env_steps"]) == ("finished", 30, 200)


def test_intervals_match_the_textbook():
    assert interval("success", np.array([1.0] * 8 + [0.0] * 2)) == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert interval("steps", np.array([1.0, 500]))[0] == 0
    assert interval("return", np.array([1.0, 2, 3, 4, 5])) == pytest.approx([1.0368, 4.9632], abs=1e-4)


def test_episodes_that_cannot_be_played_are_counted_apart():
    scores = summarise([{"spl": 0.5}, {"invalid": "unreachable goal"}, {"spl": 1.0}], ["spl"])
    assert (scores["spl"], scores["episodes"], scores["invalid_episodes"]) == (
        0.75,
        2,
        {"unreachable goal": 1},
    )
