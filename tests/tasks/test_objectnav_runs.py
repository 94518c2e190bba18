"""ObjectNav through training and evaluation, in miniature."""

import csv

import pytest

import hogwild

pytestmark = pytest.mark.slow


def test_a_checkpoint_keeps_its_categories_and_habitats_body(tmp_path):
    brief = {"task": "objectnav", "scenes": "generated:val:2", "steps": 200, "envs_per_worker": 4}
    brief |= {"num_processes": 0, "mode": "train"}
    goals = {"categories": ["fridge", "bed"]}
    hogwild.train(**brief, objectnav=goals, sim={"max_steps": 20}, run_dir=tmp_path / "run")
    assert "radius_m = 0.18" in (tmp_path / "run" / "config.toml").read_text()
    out = tmp_path / "rows.csv"
    scores = hogwild.evaluate(
        tmp_path / "run", scenes="generated:val:2", episodes=12, num_processes=0, out=out
    )
    with out.open(encoding="utf-8-sig", newline="") as file:
        assert {row["category"] for row in csv.DictReader(file)} == {"fridge", "bed"}
    assert scores["episodes"] == 12

    hogwild.train(**brief, checkpoint=tmp_path / "run", run_dir=tmp_path / "tuned")
    assert "fridge" in (tmp_path / "tuned" / "config.toml").read_text()


def test_a_baseline_is_scored_on_the_categories_asked_for(tmp_path):
    out = tmp_path / "rows.csv"
    settings = {"scenes": "generated:val:2", "episodes": 3, "num_processes": 0, "out": out}
    hogwild.evaluate(task="objectnav", policy="random", objectnav={"categories": ["fridge"]}, **settings)
    assert out.read_text().count("fridge") == 3
