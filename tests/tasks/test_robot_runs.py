"""`--robot`, through training, scoring, export and reports."""

import json
import tomllib

import numpy as np
import pytest
import torch
from PIL import Image

import hogwild
from envs.test_profiles import SHORT
from hogwild.cli.main import main
from hogwild.config import pretrained
from hogwild.report.page import write_report
from hogwild.video.robot_frames import RETURN
from hogwild.video.top_down import GIVING_WAY, ROBOT
from hogwild_envs.profiles import ROBOTS, BaseConfig, LidarConfig, Profile, load_profile
from release.small import HOUSES, small

QUICK = {"episodes": 12, "scenes": HOUSES, "num_processes": 0}


def tiny(**settings):
    return small("robot", "a3c") | settings


def printed_config(capsys, *flags):
    main(["train", *map(str, flags), "--print-config"])
    return tomllib.loads(capsys.readouterr().out)


@pytest.fixture
def own_profile(tmp_path):
    (tmp_path / "mine.toml").write_text(SHORT)
    return tmp_path / "mine.toml"


def test_flags_override_the_profile_and_a_later_robot_replaces_an_earlier(capsys, tmp_path):
    config = printed_config(
        capsys, "--robot", "jackal", "--base.footprint-m", "0.3,0", "-0.2,0.2", "-0.2,-0.2"
    )
    assert (config["task"], config["lidar"]["beams"]) == ("robot", 720)
    assert config["base"]["footprint_m"] == [[0.3, 0], [-0.2, 0.2], [-0.2, -0.2]]
    assert set(config["sim"]) == {"success_m", "min_episode_m", "max_episode_m"}
    (tmp_path / "run.toml").write_text('robot = "jackal"\n[base]\nlatency_s = 0.2\n')
    assert printed_config(capsys, "--config", tmp_path / "run.toml")["base"]["latency_s"] == 0.2
    replaced = printed_config(capsys, "--config", tmp_path / "run.toml", "--robot", "turtlebot4")
    assert replaced["base"] == printed_config(capsys, "--robot", "turtlebot4")["base"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "robot"}, "Give --robot"),
        ({"robot": "jackal", "task": "explore"}, "no effect with --task explore"),
        ({"robot": "jackal", "sim": {"radius_m": 0.3}}, "--sim.radius-m has no effect"),
        ({"robot": "jackal", "sensors": "depth"}, "only sensor"),
        ({"robot": "jackal", "backend": "habitat"}, "use --backend builtin"),
        ({"robot": "jackal", "base": {"acceleration_m_s2": 0.1}}, "to stop"),
        ({"world": {"people": 2}}, "--task robot"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_run_begins(settings, cause, tmp_path):
    with pytest.raises(hogwild.InputError, match=cause):
        hogwild.train(settings, run_dir=tmp_path / "run", num_processes=0)
    assert not (tmp_path / "run").exists()


def test_dwa_needs_a_robot():
    with pytest.raises(hogwild.InputError, match="Give --robot"):
        hogwild.evaluate(policy="dwa", **QUICK)


@pytest.mark.slow
def test_a_checkpoint_brings_its_robot_after_the_file_has_gone(own_profile, tmp_path, capsys):
    run, values = tmp_path / "run", load_profile(own_profile).values
    hogwild.train(tiny(robot=str(own_profile), run_dir=run, mode="train"))
    own_profile.write_text(SHORT.replace("0.5", "0.6"))
    with pytest.raises(hogwild.InputError, match=r"max-speed-m-s was 0\.5 and is now 0\.6"):
        hogwild.train(robot=str(own_profile), run_dir=run, num_processes=0)
    own_profile.unlink()
    assert hogwild.train(run_dir=run, steps=64, num_processes=0)["resumed_from_step"] == 32
    assert hogwild.evaluate(run, **QUICK)["episodes"] == 12
    for flags in ("--config", run / "config.toml"), ("--checkpoint", run):
        config = printed_config(capsys, *flags)
        assert config["task"] == "robot" and config["base"]["max_speed_m_s"] == values["base.max_speed_m_s"]
    assert hogwild.load_policy(run).description["lidar"]["beams"] == 400


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["pretrained", "dwa"])
@pytest.mark.parametrize("robot", ROBOTS)
def test_each_robot_crosses_unseen_fields_of_posts(robot, policy, capsys, tmp_path):
    where = ["--scenes", "generated:posts-test:10", "--episodes", "30", "--out", str(tmp_path / "rows.csv")]
    main(["eval", "--policy", policy, "--robot", robot, *where, "--num-processes", "0", "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["success"] + scores["contact"] + scores["timeout"] == pytest.approx(1)
    assert scores["success"] >= (0.9 if policy == "pretrained" else 0.7)
    assert scores["spl"] > 0.55 and scores["reversals_per_s"] < 1 and not scores["seen_in_training"]


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_shipped_weights_are_for_todays_profile(robot):
    stored = torch.load(pretrained.FOLDER / f"{robot}.pt")["config"]
    assert Profile(BaseConfig(**stored["base"]), LidarConfig(**stored["lidar"])) == load_profile(robot)


@pytest.mark.slow
def test_a_users_robot_fine_tunes_from_the_likeliest_weights(own_profile, tmp_path):
    settings = {"checkpoint": "pretrained", "scenes": HOUSES, "steps": 4096, "num_processes": 0}
    own = {"robot": str(own_profile), "world": {"clutter": 0.5}, "eval_episodes": 20}
    summary = hogwild.train(settings | own, run_dir=tmp_path / "run")
    tuned, start = (
        hogwild.load_model(path).encoder[0].weight
        for path in (tmp_path / "run", pretrained.FOLDER / "turtlebot4.pt")
    )
    assert 0 < (tuned - start).norm() < 0.3 * start.norm()
    assert summary["eval"]["success"] > 0.6


@pytest.mark.slow
def test_scores_do_not_depend_on_the_workers():
    settings = {
        "policy": "pretrained",
        "robot": "jackal",
        "episodes": 140,
        "world": {"people": 2, "clutter": 0.2},
    }
    alone, shared = (
        hogwild.evaluate(settings, scenes="generated:posts-val:4", num_processes=n) for n in (0, 2)
    )
    assert alone == shared and alone["contact"] > 0


@pytest.mark.slow
def test_a_video_shows_the_footprint_the_scan_and_the_people(tmp_path):
    world = {"people": 8, "giving_way": 1}
    hogwild.evaluate(QUICK | {"episodes": 1}, policy="dwa", robot="jackal", world=world, video=tmp_path)
    (video,) = tmp_path.glob("*.gif")
    pixels = np.asarray(Image.open(video).convert("RGB"), int)[:390]  # above the key
    for colour in ROBOT, RETURN, GIVING_WAY:
        assert (np.abs(pixels - colour).max(-1) < 25).sum() > 60


@pytest.mark.slow
def test_a_report_has_a_robots_failures_and_keeps_other_robots_apart(tmp_path):
    runs = [tmp_path / "quick", tmp_path / "late"]
    for run, latency_s in zip(runs, (0.1, 0.3), strict=True):
        hogwild.train(tiny(run_dir=run, base={"latency_s": latency_s}))
    page = write_report(runs, tmp_path / "both.html").read_text()
    assert page.count("3 validation episodes in") == 2
    assert "touched an obstacle" in page and "dwa" in page and "sliding o" not in page


@pytest.mark.slow
def test_export_takes_the_robots_weights_and_describes_its_commands(tmp_path):
    pytest.importorskip("onnxruntime")
    main(["export", "pretrained", "--robot", "jackal", "--out", str(tmp_path)])
    described = json.loads((tmp_path / "policy.json").read_text())
    assert set(described["inputs"]) == {
        "gaps",
        "arcs",
        "threats",
        "route",
        "speeds",
        "goal",
        "recurrent_state",
    }
    assert [2, 0] in described["actions"]["commands"] and described["actions"]["period_s"] == 0.1
    assert (described["actions"]["selection"], described["lidar"]["arc_deg"]) == ("greedy", 270)


def test_a_config_files_settings_stand_over_the_profile_that_a_flag_names(capsys, tmp_path):
    (tmp_path / "run.toml").write_text("[base]\nlatency_s = 0.3\n")
    assert (
        printed_config(capsys, "--config", tmp_path / "run.toml", "--robot", "jackal")["base"]["latency_s"]
        == 0.3
    )


def test_another_name_over_a_whole_profile_is_refused(capsys, tmp_path):
    main(["train", "--robot", "turtlebot3", "--print-config"])
    (tmp_path / "run.toml").write_text(capsys.readouterr().out.replace('"turtlebot3"', '"jackal"'))
    with pytest.raises(hogwild.InputError, match="are turtlebot3's"):
        hogwild.train(tmp_path / "run.toml", run_dir=tmp_path / "run")


@pytest.mark.parametrize("name", ["crowded_share", "sluggish_share", "giving_way"])
def test_scoring_refuses_what_only_training_reads(name):
    with pytest.raises(hogwild.InputError, match="no effect on scores"):
        hogwild.evaluate(QUICK, policy="dwa", robot="jackal", world={name: 1})


@pytest.mark.slow
def test_weights_on_another_robot_are_warned_of_and_watched_apart(tmp_path, caplog):
    hogwild.train(tiny(run_dir=tmp_path, mode="train"))
    flags = ["--episodes", "2", "--num-processes", "0", "--json"]
    for how in (
        ["eval", "--watch", tmp_path],
        ["eval", "--watch", tmp_path, "--robot", "jackal"],
        [
            "train",
            "--config",
            tmp_path / "config.toml",
            "--mode",
            "eval",
            "--checkpoint",
            tmp_path,
            "--robot",
            "jackal",
        ],
    ):
        caplog.clear()
        main([*map(str, how), *flags])
        assert ("a robot with another" in caplog.text) == ("jackal" in how)
    assert len(list(tmp_path.glob("eval/*.jsonl"))) == 2
