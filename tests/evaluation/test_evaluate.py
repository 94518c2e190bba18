"""`hogwild eval` and `hogwild.evaluate`: which episodes are played, and what the baselines score."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import hogwild
from cli.commands import command

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.slow


def test_an_episode_file_follows_its_map_and_no_other(tmp_path, capfd):
    for building in ("home", "office"):
        (tmp_path / "maps" / building).mkdir(parents=True)
        for name in ("map.yaml", "map.png"):
            shutil.copy(ROOT / "data/samples" / name, tmp_path / "maps" / building)
    episodes = tmp_path / "home.json"
    command(capfd, "scenes", "episodes", tmp_path / "maps/home/map.yaml", "--count", 3, "--out", episodes)
    settings = {"policy": "oracle", "episodes": episodes, "num_processes": 0}
    assert hogwild.evaluate(scenes=tmp_path / "maps", **settings)["success"] == 1
    with pytest.raises(hogwild.InputError, match="home/map"):
        hogwild.evaluate(scenes=tmp_path / "maps/office/map.yaml", **settings)


def test_few_episodes_come_from_all_over_the_scenes(tmp_path):
    hogwild.evaluate(
        policy="random", scenes="generated:val:9", episodes=3, num_processes=0, out=tmp_path / "a.csv"
    )
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [row["scene"] for row in rows] == ["val-000000", "val-000003", "val-000006"]


def test_sim_flags_change_only_what_they_name(tmp_path, capfd):
    hogwild.train(
        steps=1, mode="train", num_processes=0, sim={"max_steps": 1, "scan_rays": 8}, run_dir=tmp_path
    )
    flags = ["eval", "--checkpoint", tmp_path, "--episodes", 20, "--num-processes", 0, "--json"]
    assert json.loads(command(capfd, *flags, "--sim.no-sliding")[1])["steps"] == 1
    assert json.loads(command(capfd, *flags, "--sim.max-steps", 500)[1])["steps"] > 3
    status, _, err = command(capfd, *flags, "--sim.scan-rays", 9)
    assert status == 2 and "scan [8]" in err and "scan [9]" in err


@pytest.mark.parametrize(
    ("flags", "sliding"),
    [
        (["--policy", "pretrained"], False),
        (["--policy", "pretrained", "--sim.sliding"], True),
        (["--policy", "replan"], True),
        (["--policy", "replan", "--sim.no-sliding"], False),
        (["--checkpoint", ROOT / "tests/release/stored/0.1.0/a3c.pt"], True),
    ],
)
def test_eval_says_whether_sliding_was_on(flags, sliding, tmp_path, capfd):
    flags = ["eval", *flags, "--episodes", 4, "--num-processes", 0, "--out", tmp_path / "rows.csv"]
    scores = json.loads(command(capfd, *flags, "--json")[1])
    assert scores["sliding"] is sliding and 0 <= scores["untouched"] <= scores["success"]
    text = command(capfd, *flags)[1]
    assert f"sliding {'on' if sliding else 'off'}" in text and "untouched" in text


@pytest.mark.parametrize("settings", [{"sensors": "blind"}, {"sim": {"control": "velocity"}}])
def test_replan_says_what_it_lacks(settings):
    with pytest.raises(hogwild.InputError, match=r"--sim\.control steps, and --sensors scan"):
        hogwild.evaluate(policy="replan", episodes=1, num_processes=0, **settings)


def test_baselines_rank_as_they_should_on_the_fixed_test_split():
    split = ROOT / "data/episodes/pointnav_test.json.gz"
    assert hogwild.evaluate(policy="oracle", episodes=split)["spl"] > 0.93
    spl = [
        hogwild.evaluate(policy=name, episodes=100)["spl"] for name in ("random", "goal-follower", "oracle")
    ]
    assert spl[0] < 0.05 < spl[1] < 0.8 < spl[2]


def test_the_oracle_solves_the_real_plans(public_data):
    scores = hogwild.evaluate(policy="oracle", scenes=public_data / "houseexpo", episodes=460)
    assert scores["episodes"] == 460 and scores["success"] >= 0.99 and scores["spl"] >= 0.93
