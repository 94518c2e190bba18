"""ObjectNav through training and evaluation, in miniature."""

import csv

import hogwild


def test_a_checkpoint_keeps_its_categories_and_habitats_body(tmp_path):
    hogwild.train(
        task="objectnav",
        objectnav={"categories": ["fridge", "bed"]},
        sim={"max_steps": 20},
        scenes="generated:val:2",
        steps=500,
        envs_per_worker=4,
        num_processes=0,
        mode="train",
        run_dir=tmp_path / "run",
    )
    assert "radius_m = 0.18" in (tmp_path / "run" / "config.toml").read_text()
    out = tmp_path / "rows.csv"
    scores = hogwild.evaluate(
        tmp_path / "run", scenes="generated:val:2", episodes=12, num_processes=0, out=out
    )
    with out.open(encoding="utf-8-sig", newline="") as file:
        assert {row["category"] for row in csv.DictReader(file)} == {"fridge", "bed"}
    assert scores["episodes"] == 12
