"""An exploration run from end to end, and what other tasks add to a video."""

import dataclasses
import json

import numpy as np
import pytest

import hogwild
from envs.plans import room
from hogwild.cli.eval import scores_table
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.filming import record_trajectories
from hogwild.evaluation.scores import summarise
from hogwild.report.episodes import choose_episodes
from hogwild.video import top_down
from hogwild.video.frames import BANNER_PIXELS, trajectory_frames
from hogwild_envs.scenes.pack import write_pack


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "hall.h5"
    write_pack(path, [room(14, 8, corner=(-30, 20))])
    return str(path)


@pytest.fixture(scope="module")
def walk(hall):
    settings = {"task": "explore", "policy": "frontier", "sim": {"max_steps": 40}, "sensors": ("rgb", "map")}
    evaluation = prepare_evaluation(hogwild.EvalConfig(scenes=hall, episodes=1, **settings))
    return record_trajectories(evaluation.player, None, [0])[0]


@pytest.mark.slow
def test_a_run_is_scored_with_curves_and_reported_with_maps(hall, tmp_path):
    settings = {"scenes": hall, "eval_scenes": hall, "eval_episodes": 3, "sim": {"max_steps": 20}}
    hogwild.train(task="explore", steps=512, envs_per_worker=4, num_processes=0, run_dir=tmp_path, **settings)
    scores = json.loads((tmp_path / "summary.json").read_text())["eval"]
    assert scores["curves"]["steps"] == list(range(21))
    for name in ("area_m2", "coverage", "objects", "landmarks", "collisions"):
        assert scores["curves"][name][-1] == pytest.approx(scores[name])
    assert scores_table(scores).splitlines()[8].split() == ["by", "step", "4", "8", "12", "16", "20"]
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 3
    for words in ("Over an episode", "<title>frontier</title>", "unknown to the agent"):
        assert words in page


def test_the_fog_lifts_where_the_agent_has_looked(walk):
    setting = top_down.draw_background(walk, 400)
    for step in (0, 40):
        canvas = top_down.with_own_map(setting, walk, step)
        np.testing.assert_allclose(canvas.to_pixels(walk.poses[:, :2]), setting.to_pixels(walk.poses[:, :2]))
        rows, columns = np.nonzero((canvas.array() == setting.array()).all(axis=2))
        clear_m2 = len(rows) / setting.pixels_per_m**2
        assert clear_m2 == pytest.approx((walk.own_maps[step].cells == 1).sum() / 100, rel=0.03)
        low, high = np.sort(setting.to_pixels(walk.scene.floor[0][::2]), axis=0)
        assert (np.column_stack([columns, rows]) >= low - 2).all()
        assert (np.column_stack([columns, rows]) <= high + 2).all()
    assert clear_m2 > walk.row["area_m2@0"] + 5


def test_frames_show_the_camera_the_goal_objects_and_the_task_in_words(walk):
    def frames(**changes):
        return [np.array(frame, int) for frame in trajectory_frames(dataclasses.replace(walk, **changes), 2)]

    def is_red(pixels):
        return (np.abs(pixels - top_down.GOAL).max(axis=2) < 40).any()

    plain, rgb = frames()[0], walk.observations[0]["rgb"]
    assert {*map(tuple, rgb.reshape(-1, 3).tolist())} <= {*map(tuple, plain[:, 752:].reshape(-1, 3).tolist())}
    assert not is_red(plain[:, :480])
    outline = np.array([[-25, 22], [-24, 22], [-24, 23]], float)
    first, last = frames(
        caption="what colour is it?", verdict=("wrong", False), goal_outlines=[outline], own_maps=[]
    )
    assert is_red(first[BANNER_PIXELS:, :480])
    assert [is_red(frame[:BANNER_PIXELS]) for frame in (first, last)] == [False, True]


def test_a_metric_that_only_some_episodes_have():
    rows = [{"near": 1.0}, {"invalid": "scene missing"}, *({"far": float(value)} for value in range(7))]
    scores = summarise(rows, ("far", "near", "absent"))
    assert (scores["far"], scores["near"], list(scores["ci95"])) == (3, 1, ["far", "near"])
    chosen = [(role, rows[index]["far"]) for role, index in choose_episodes(rows, 0.25, "far")]
    assert [value for role, value in chosen if role != "typical"] == [6, 5, 1, 0]
    assert chosen[2] == ("typical", 3)
