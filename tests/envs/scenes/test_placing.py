"""Episode files set in buildings of several storeys, and ObjectNav's goals."""

import gzip
import json

import numpy as np
import pytest

from envs.scenes.sample_files import DATA
from hogwild.cli.scenes import main
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import (
    ObjectGoal,
    in_source_frame,
    open_split,
    read_episodes,
    write_episodes,
)
from hogwild_envs.tasks.pointnav import PointNavEpisodes

pytest.importorskip("trimesh")

MESHES = DATA / "meshes"  # floors at -1 and 2 m; Habitat's z is the plan's -y


def record(start, goal=None, scene_id="data/scenes/two_storeys.glb", **more):
    goals = [{"position": goal}] if goal else []
    return {
        "scene_id": scene_id,
        "start_position": start,
        "start_rotation": [0, 0, 0, 1],
        "goals": goals,
    } | more


def goal(object_id, *places):
    views = [{"agent_state": {"position": place, "rotation": [0, 0, 0, 1]}, "iou": 0.5} for place in places]
    return {
        "object_id": object_id,
        "object_category": "bed",
        "position": [7, -0.75, -1],
        "view_points": views,
    }


OBJECTNAV = {
    "episodes": [record([x, height, -5], object_category="bed") for x, height in ((1, -1), (2, -1), (1, 2))],
    "goals_by_category": {
        "two_storeys.glb_bed": [goal(7, [7, -0.9, -2.6], [6.5, -0.9, -2.6]), goal(8, [7, 2.1, -3])]
    },
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "val.json"


def test_each_episode_runs_on_its_storey_or_has_a_cause(path):
    records = [
        record([1, -0.85, -3], [7, -0.85, -3]),  # round through the door
        record([1, 2.15, -5], [7, 2.15, -5]),
        record([1, -1, -3], [7, 2, -3]),
        record([2.5, 0.5, -0.5], [1, -1, -3]),  # on the stairs
        record([1, -1, -3], [7, -1, -1]),  # in the bed
        record([1, 0, -3], [7, 0, -3], "Pablo.glb"),
    ]
    path.write_text(json.dumps({"episodes": records}))
    library, episodes = open_split(path, MESHES, objects=False)
    assert [episode.scene for episode in episodes[:2]] == ["two_storeys@0", "two_storeys@1"]
    run = PointNavEpisodes(library, episodes)
    run.step(np.zeros(len(run), int))
    below, above, *others = run.results()
    assert (below["geodesic_m"], above["geodesic_m"]) == pytest.approx((6.45, 6), abs=0.05)
    assert [row["invalid"] for row in others] == [
        "goal on another storey",
        "start on another storey",
        "goal off the floor",
        "scene missing",
    ]


def test_viewpoints_on_other_storeys_are_left_out(path):
    path.write_text(json.dumps(OBJECTNAV))
    _, (first, second, upstairs) = open_split(path, MESHES, objects=True)
    (bed,) = first.object_goals
    assert (first.object_category, bed.object_id, bed.position, bed.height_m) == ("bed", "7", (7, 1), 0.25)
    assert np.allclose(bed.viewpoints, [(7, 2.6, 0.1), (6.5, 2.6, 0.1)])
    assert second.object_goals is first.object_goals
    assert [found.object_id for found in upstairs.object_goals] == ["8"]


@pytest.mark.parametrize("per_scene", [False, True])
def test_objectnav_round_trips_through_placing_in_both_layouts(path, tmp_path, per_scene):
    path.write_text(json.dumps(OBJECTNAV))
    library, placed = open_split(path, MESHES, objects=True)
    path.unlink()
    out = tmp_path / "out.json.gz"
    write_episodes(out, in_source_frame(placed, library), per_scene=per_scene, categories=("chair", "bed"))
    assert [e.start_height_m for e in read_episodes(out)] == [-1, -1, 2]
    assert open_split(out, MESHES, objects=True)[1] == placed
    holder = tmp_path / "content" / "two_storeys.json.gz" if per_scene else out
    document = json.loads(gzip.decompress(holder.read_bytes()))
    assert document["category_to_task_category_id"] == {"chair": 0, "bed": 1}
    assert [g["object_id"] for g in document["goals_by_category"]["two_storeys.glb_bed"]] == ["7", "8"]


def test_goals_inside_episodes_are_read(path):
    path.write_text(json.dumps({"episodes": [record([1, 0, 1], goals=[goal(3, [1, 2, 3])])]}))
    (episode,) = read_episodes(path)
    assert episode.object_goals == (ObjectGoal("3", (7, 1), -0.75, ((1, -3, 2),)),)


def test_the_wrong_task_or_scenes_are_explained(path):
    path.write_text(json.dumps(OBJECTNAV))
    with pytest.raises(InputError, match="--task objectnav"):
        open_split(path, MESHES, objects=False)
    with pytest.raises(InputError, match=r"'two_storeys'.*none of its 3 episodes"):
        open_split(path, DATA / "samples", objects=True)


def test_the_command_writes_the_meshs_own_heights(path):
    main(["episodes", str(MESHES), "--out", str(path), "--count", "4", "--per-scene"])
    episodes = read_episodes(path)
    assert [(e.scene_id, e.start_height_m) for e in episodes[::2]] == [
        ("two_storeys.ply", h) for h in (-1, 2)
    ]
    assert [e.scene[-1] for e in open_split(path, MESHES, objects=False)[1]] == list("0011")
