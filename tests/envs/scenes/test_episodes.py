import gzip
import json
import math
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.scenes.sample_files import json_values
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode, read_episodes, write_episodes
from hogwild_envs.scenes.episodes.episode_files import VERSION_KEY

RECORD = {
    "episode_id": "7",
    "scene_id": "data/Pablo.glb",
    "start_position": [1, 0.5, -2],
    "start_rotation": [0, 0, 0, 1],
    "goals": [{"position": [3, 0.25, 4], "radius": None}],
    "info": {"geodesic_distance": 6.5},
}
EPISODE = Episode("7", "Pablo", (1, 2), math.pi / 2, (3, -4), 6.5, start_height_m=0.5, goal_height_m=0.25)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("episodes") / "val.json"


def read_one(path, **changes):
    path.write_text(json.dumps({"episodes": [RECORD | changes]}))
    (episode,) = read_episodes(path)
    return episode


def test_habitat_coordinates_become_plan_coordinates(path):
    assert read_one(path) == EPISODE


@pytest.mark.parametrize("sign", [1, -1])
def test_a_left_turn_from_habitat_forward_raises_the_heading(path, sign):
    half = math.radians(30) / 2
    episode = read_one(path, start_rotation=[0, sign * math.sin(half), 0, sign * math.cos(half)])
    assert math.degrees(episode.heading_rad) == pytest.approx(120)


@pytest.mark.parametrize(
    ("scene_id", "name"),
    [
        ("/data/gibson/Pablo.glb", "Pablo"),
        ("C:\\data\\Pablo.GLB", "Pablo"),
        ("hm3d/00800-TEEs/TEEs.basis.glb", "TEEs"),
        ("maps/floor.v2.yaml", "floor.v2"),
        ("cafe\u0301", "caf\u00e9"),
    ],
)
def test_a_foreign_scene_id_gives_its_stem(path, scene_id, name):
    assert read_one(path, scene_id=scene_id).scene == name


def test_loose_values_are_accepted(path):
    assert read_one(path, episode_id=7, start_position=["1", "0.5", -2.0]) == EPISODE
    for info in (None, {}, {"geodesic_distance": math.inf}):
        assert read_one(path, info=info).geodesic_m is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start_position": [1, math.nan, 2]}, "y of start_position is nan"),
        ({"start_position": [1, 2]}, "3 numbers"),
        ({"start_rotation": [0, 0, 0, 0]}, "unit quaternion"),
        ({"start_rotation": [0.8, 0, 0.6, 0]}, r"order \[x, y, z, w\]"),
        ({"goals": []}, "one goal"),
        ({"object_category": "chair", "goals": []}, "ObjectNav episode has no goals"),
        ({"scene_id": None}, "scene_id is None"),
    ],
)
def test_a_bad_episode_is_located(path, changes, cause):
    with pytest.raises(InputError, match=rf"val.json: episodes\[0\]: .*{cause}"):
        read_one(path, **changes)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({VERSION_KEY: 2, "episodes": [RECORD]}, "Upgrade"),
        ({"episodes": []}, "`content` folder"),
        ({"verts": []}, "expected Habitat episodes"),
    ],
)
def test_an_unusable_file_is_explained(path, document, cause):
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        read_episodes(path)


def test_a_content_folder_is_read_once_and_only_for_foreign_files(tmp_path):
    content = tmp_path / "content"
    content.mkdir()
    for name in ("b.json.gz", "a.json.gz", "a.json"):
        write_episodes(content / name, [replace(EPISODE, scene=name[0])])
    (content / "._a.json.gz").write_bytes(b"\0\5\x16\7")
    (tmp_path / "val.json").write_text('{"episodes": []}')
    write_episodes(tmp_path / "own.json", [EPISODE])
    assert [episode.scene for episode in read_episodes(tmp_path / "val.json")] == ["a", "b"]
    assert read_episodes(tmp_path / "own.json") == [EPISODE]


def test_written_files_are_habitat_json_without_a_name_or_time(tmp_path):
    for name in ("one.json.gz", "two.JSON.GZ"):
        write_episodes(tmp_path / name, [EPISODE])
    content = (tmp_path / "one.json.gz").read_bytes()
    assert content == (tmp_path / "two.JSON.GZ").read_bytes()
    assert content[4:8] == bytes(4)  # gzip's time stamp
    assert json.loads(gzip.decompress(content))["episodes"] == [RECORD | {"scene_id": "Pablo.glb"}]


def test_writing_into_a_missing_folder_is_explained(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        write_episodes(tmp_path / "missing" / "val.json", [EPISODE])


metres = st.floats(-1e4, 1e4)
episodes = st.builds(
    Episode,
    episode_id=st.text(),
    scene=st.text(min_size=1) | st.sampled_from(["ros/a.b/map", "house.glb", "x.json"]),
    start=st.tuples(metres, metres),
    heading_rad=st.floats(-10, 10),
    goal=st.tuples(metres, metres),
    geodesic_m=st.none() | st.floats(0, 100),
    start_height_m=metres,
    goal_height_m=metres,
)


@given(st.lists(episodes, min_size=1, max_size=3))
def test_episodes_round_trip(path, written):
    write_episodes(path, written)
    for before, after in zip(written, read_episodes(path), strict=True):
        assert abs(math.remainder(after.heading_rad - before.heading_rad, math.tau)) < 1e-12
        assert replace(after, heading_rad=before.heading_rad) == before


@given(st.sampled_from(sorted(RECORD)), json_values)
def test_any_value_gives_a_finite_episode_or_input_error(path, key, value):
    with suppress(InputError):
        episode = read_one(path, **{key: value})
        assert all(map(math.isfinite, (*episode.start, *episode.goal, episode.heading_rad)))


def test_published_splits_in_both_layouts(public_data):
    single = read_episodes(public_data / "episodes/gibson.val_mini.json.gz")
    assert len({(episode.scene, episode.episode_id) for episode in single}) == 30
    assert len({episode.episode_id for episode in single}) == 10
    assert single[0].scene == "Greigsville"
    assert single[0].start == pytest.approx((-3.5682, 3.6761), abs=1e-4)
    assert math.degrees(single[0].heading_rad) == pytest.approx(90 - 3.672, abs=1e-3)

    split = read_episodes(public_data / "episodes/pointgoal_gibson_v2/val_mini/val_mini.json.gz")
    assert {episode.scene for episode in split} == {"Pablo"}
    assert split[0].geodesic_m == pytest.approx(math.dist(split[0].start, split[0].goal), abs=1e-4)
