"""Training on an episode file, of which no process holds more than its open scenes' part."""

import gzip
import json
import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import hogwild
from envs.plans import STOP, room
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.native_scenes import NativeScenes
from hogwild_envs.habitat.splits import TrainingSplit, by_scene, read_native_split
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.scenes.episodes import Episode, episode_files, open_split, write_episodes
from hogwild_envs.scenes.episodes.episode import to_record
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.pointnav import PointNavVectorEnv, sample_episodes

SCANS = NativeScenes([f"/scans/{name}.basis.glb" for name in "abcd"])
LAYOUTS = {  # each file's scenes
    "per scene": {"train": "", "content/a": "a", "content/b": "b", "content/c": "c"},
    "one file": {"train": "abc"},
    "shards": {"train": "", "content/0": "ab", "content/1": "bc"},
    "misnamed": {"train": "", "content/a": "ab", "content/c": "ac"},
    "mixed": {"train": "a", "content/a": "a", "content/b": "b", "content/more": "bc"},
}


def trips(scene, count):
    trip = Episode("", scene, (1, 1), math.pi / 2, (4, 5), scene_id=f"data/{scene}.basis.glb")
    return [replace(trip, episode_id=str(number)) for number in range(count)]


def write_as_habitat(folder, layout, count=3):
    for name, scenes in layout.items():
        (path := folder / f"{name}.json.gz").parent.mkdir(parents=True, exist_ok=True)
        records = [to_record(trip) for scene in scenes for trip in trips(scene, count)]
        path.write_bytes(gzip.compress(json.dumps({"episodes": records}).encode()))
    return folder / "train.json.gz"


@pytest.fixture
def files_read(monkeypatch):
    names, read = [], episode_files._read_file
    monkeypatch.setattr(episode_files, "_read_file", lambda path: names.append(path.name[:-8]) or read(path))
    return names


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_what_reading_it_whole_does_and_pickles_no_episode(tmp_path, layout):
    path = write_as_habitat(tmp_path, LAYOUTS[layout], count=100)
    split = TrainingSplit(path, SCANS, objects=False)
    assert len(sent := pickle.dumps(split)) < 2000 and b"Episode" not in sent
    assert dict(pickle.loads(sent)) == by_scene(read_native_split(path, SCANS, objects=False))
    assert list(split) == list("abc")


def test_the_parent_reads_one_scenes_file_and_a_worker_only_those_that_it_asks_for(tmp_path, files_read):
    split = TrainingSplit(write_as_habitat(tmp_path, LAYOUTS["per scene"]), SCANS, objects=False)
    assert files_read == ["train", "a"]
    assert split["c"] == trips("c", 3) and files_read[2:] == ["c"]


@pytest.mark.slow
def test_another_process_gets_its_part_of_a_single_file_without_reading_it(tmp_path):
    split = TrainingSplit(path := write_as_habitat(tmp_path, LAYOUTS["one file"]), SCANS, objects=False)
    path.unlink()
    code = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)['b'], sys.stdout.buffer)"
    answer = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(split))
    assert pickle.loads(answer) == trips("b", 3)


@pytest.mark.parametrize("per_scene", [False, True])
def test_episodes_are_placed_in_our_own_scenes(tmp_path, per_scene):
    library = open_scenes([room(name="first"), room(name="second")])
    write_episodes(path := tmp_path / "train.json", sample_episodes(library, 4), per_scene=per_scene)
    whole = by_scene(open_split(path, library, objects=False)[1])
    assert dict(TrainingSplit(path, library, objects=False)) == whole and len(whole) == 2


def test_episodes_that_cannot_be_run_are_counted_once(tmp_path, caplog):
    layout = {"train": "", "content/a": "a", "content/b": "bz", "content/y": "yy"}
    split = TrainingSplit(write_as_habitat(tmp_path, layout), SCANS, objects=False)
    assert split["b"] == split["b"] == trips("b", 3)
    assert [(record.args[0], record.args[1].name) for record in caplog.records] == [
        (6, "train.json.gz"),
        (3, "b.json.gz"),
    ]


@pytest.mark.parametrize("layout", ["per scene", "one file"])
def test_the_wrong_task_or_scenes_are_refused_before_a_worker_starts(tmp_path, layout):
    path = write_as_habitat(tmp_path, LAYOUTS[layout])
    with pytest.raises(InputError, match="--task pointnav"):
        TrainingSplit(path, SCANS, objects=True)
    with pytest.raises(InputError, match=r"scene missing.*'data/a.basis.glb'; point --scenes"):
        TrainingSplit(path, NativeScenes(["/scans/z.glb"]), objects=False)


@pytest.mark.habitat
def test_a_worker_reads_the_files_of_its_shard_and_plays_their_episodes(tmp_path, files_read):
    layout = {"train": ""} | {f"content/{scene}": scene for scene in "abcd"}
    library = open_scenes([room(name=name) for name in "abcd"])
    host = HabitatHost(episodes=TrainingSplit(write_as_habitat(tmp_path, layout), library, objects=False))
    files_read.clear()
    envs = on_habitat(PointNavVectorEnv, host)(4, library, sensors=(), shard=(1, 2))
    assert envs.reset(seed=0)[0]["goal"][:, 0] == pytest.approx(5, abs=0.01)
    for _ in range(6):
        envs.step(np.full(4, STOP))
    assert sorted(files_read) == ["c", "d"]


@pytest.mark.slow
@pytest.mark.habitat
@pytest.mark.parametrize("per_scene", [False, True])
def test_worker_processes_train_on_a_split(tmp_path, per_scene):
    scenes = "generated:test:2"
    episodes = sample_episodes(open_scenes(scenes), 4)
    write_episodes(path := tmp_path / "train.json.gz", episodes, per_scene=per_scene)
    summary = hogwild.train(
        backend="habitat",
        scenes=scenes,
        habitat={"train_episodes": path},
        sensors=("blind",),
        mode="train",
        num_processes=2,
        envs_per_worker=4,
        steps=256,
        hang_seconds=200,
        run_dir=tmp_path / "run",
    )
    assert summary["env_steps"] >= 256 and summary["worker_restarts"] == 0
