import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import hogwild
from evaluation.toys import DARK_LAMP, LAMP, LENGTH
from hogwild.evaluation.api import prepare_evaluation
from hogwild.evaluation.filming import record_trajectories
from hogwild.video import top_down
from hogwild.video.frames import sensed_outlines, trajectory_frames


def frames_of(path):
    with Image.open(path) as gif:
        return [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


@pytest.fixture
def short_walks(two_houses):
    return {"scenes": two_houses, "episodes": 4, "num_processes": 0, "sim": {"max_episode_m": 2.0}}


@pytest.mark.slow
def test_gifs_come_from_different_scenes_under_safe_names(short_walks, tmp_path):
    settings = short_walks | {"policy": "oracle", "sensors": ("lidar",)}
    scores = hogwild.evaluate(video=tmp_path / "new", video_count=2, **settings)
    assert scores == hogwild.evaluate(**settings)
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert [str(path.relative_to(tmp_path)) for path in files] == [
        "new/0000-script-alert-scene-script.gif",
        "new/0002-val-000001-rooms1to3.gif",
    ]
    frames = frames_of(files[1])
    assert len(frames) == prepare_evaluation(hogwild.EvalConfig(**settings)).play()[2]["steps"] + 1
    trail = [(np.abs(frame[:, :480] - top_down.PATH).max(axis=2) < 40).sum() for frame in frames]
    assert trail[-1] > trail[0] + 30


@pytest.mark.slow
def test_a_recorded_trajectory_is_the_episode_that_was_scored(navigator, short_walks):
    evaluation = prepare_evaluation(hogwild.EvalConfig(checkpoint=navigator, seed=3, **short_walks))
    rows, indices = evaluation.play(), [3, 0, 2]
    for index, walk in zip(
        indices, record_trajectories(evaluation.player, evaluation.weights, indices), strict=True
    ):
        row = rows[index]
        assert walk.row == row
        assert len(walk.actions) == len(walk.poses) - 1 == row["steps"]
        assert np.linalg.norm(np.diff(walk.poses[:, :2], axis=0), axis=1).sum() == pytest.approx(
            row["path_m"]
        )
    assert len(list(trajectory_frames(walk, 2))) == 2


def test_the_two_range_sensors_are_drawn_on_the_same_surfaces(short_walks):
    settings = short_walks | {"sim": {"lidar_rays": 4096}, "sensors": ("scan", "lidar")}
    (walk,) = record_trajectories(
        prepare_evaluation(hogwild.EvalConfig(policy="oracle", **settings)).player, None, [0]
    )
    scan, lidar = sensed_outlines(walk.observations[0], walk.sim)
    assert np.median(np.abs(scan[1:, None] - lidar).min(axis=1)) < 0.01
    seen = top_down.to_world(lidar, walk.poses[0])
    floor = np.concatenate(walk.scene.floor)
    assert (seen >= floor.min(axis=0) - 0.01).all()
    assert (seen <= floor.max(axis=0) + 0.01).all()


@pytest.mark.slow
def test_a_gymnasium_task_is_filmed_by_its_own_renderer_in_a_worker(tmp_path):
    hogwild.evaluate(task=LAMP, policy="random", episodes=1, num_processes=1, video=tmp_path)
    (path,) = tmp_path.iterdir()
    greys = [frame.mean() for frame in frames_of(path)]
    assert greys == pytest.approx([40 * step for step in range(LENGTH)], abs=3)


def test_mp4(tmp_path):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    hogwild.evaluate(
        task=LAMP, policy="random", episodes=1, num_processes=0, video=tmp_path, video_format="mp4"
    )
    about, *frames = ffmpeg.read_frames(str(tmp_path / "0000-Lamp-v0.mp4"))
    assert (about["size"], about["fps"]) == ((46, 32), 5)
    greys = [np.frombuffer(frame, np.uint8).mean() for frame in frames[:LENGTH]]
    assert greys == pytest.approx([40 * step for step in range(LENGTH)], abs=4)


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_what_cannot_be_filmed_is_refused_before_any_scoring(tmp_path, monkeypatch):
    monkeypatch.delattr("hogwild.evaluation.api.Evaluation.play")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    (tmp_path / "file").touch()
    for settings, words in (
        ({"task": DARK_LAMP}, "cannot be filmed.*leave out --video"),
        ({"video_format": "mp4"}, "pip install .imageio-ffmpeg"),
        ({"video": tmp_path / "file"}, "Choose a writable folder"),
    ):
        with pytest.raises(hogwild.InputError, match=words):
            hogwild.evaluate(
                policy="random", num_processes=0, **({"task": LAMP, "video": tmp_path} | settings)
            )
