"""Meshes, scene datasets and episode files, as habitat-sim itself loads them."""

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest

import hogwild
from envs.plans import FORWARD, STOP, box, follow, mean, play, room
from hogwild_envs.categories import FIRST_OBJECT, category_id
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.native_scenes import find_native_scenes
from hogwild_envs.habitat.splits import pending_episodes
from hogwild_envs.scenes.episodes import Episode, write_episodes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.mesh_export import triangulate_scene, write_glb
from hogwild_envs.tasks import pointnav
from hogwild_envs.tasks.explore.environments import ExploreEpisodes
from hogwild_envs.tasks.objectnav import environments as objectnav

trimesh = pytest.importorskip("trimesh")
pytestmark = pytest.mark.habitat

TWO_STOREYS = Path(__file__).resolve().parents[3] / "data" / "meshes" / "two_storeys.ply"
FLAT = room(
    walls=[(4, 0, 4, 4)], objects=[dataclasses.replace(box(7, 1, top=0.6), category="bed")], name="flat"
)
TRIP = Episode("0", "flat", (2, 1), 0.0, (6, 1))
DETOUR_M = 7.45  # round the wall's end, at a body's radius


def trip_in(source, **options):
    return on_habitat(pointnav.PointNavEpisodes)(find_native_scenes(source), [TRIP], **options)


def write_z_up(path, axes=((1, 0, 0), (0, 1, 0), (0, 0, 1))):
    """As Gibson's and Matterport's scans are, unless `axes` gives the plan's x, y and z other directions."""
    pieces = [trimesh.Trimesh(piece.vertices @ axes, piece.faces) for piece in triangulate_scene(FLAT)]
    trimesh.util.concatenate(pieces).export(path)


def write_dataset(folder, **stage):
    (folder / "stages").mkdir()
    write_glb(FLAT, folder / "stages" / "flat.glb")
    defaults = {"up": [0, 1, 0], "front": [0, 0, -1], **stage}
    path = folder / "mine.scene_dataset_config.json"
    path.write_text(
        json.dumps({"stages": {"paths": {".glb": ["stages/*.glb"]}, "default_attributes": defaults}})
    )
    return path


def evaluate(**settings):
    return hogwild.evaluate(backend="habitat", num_processes=0, **{"policy": "oracle"} | settings)


@pytest.mark.parametrize("kind", ["y up", "z up", "ply", "folder", "dataset", "dataset folder"])
def test_every_kind_of_scene_is_upright_and_in_place(tmp_path, kind):
    source = tmp_path / ("flat.ply" if kind == "ply" else "flat.glb")
    if kind.startswith("dataset"):
        source = write_dataset(tmp_path)
    elif kind == "y up":
        write_glb(FLAT, source)
    else:
        write_z_up(source)
    run = trip_in(tmp_path if kind.endswith("folder") else source)
    assert run.reset()["scan"][0, 8:16] == pytest.approx(2, abs=0.01)
    follow(run, [STOP])
    assert run.results()[0]["geodesic_m"] == pytest.approx(DETOUR_M, rel=0.03)


@pytest.mark.parametrize(
    ("ending", "config"),
    [
        ("glb", {"up": [0, 1, 0], "front": [1, 0, 0], "render_asset": "flat.glb"}),
        ("glb", {"up": [0, 1, 0], "front": [0, 0, 1], "render_asset": "flat.glb"}),
        ("obj", {"up": [0, -1, 0], "front": [0, 0, 1], "render_asset": "flat.obj"}),
        ("ply", {"up": [0, 0, 1], "front": [0.6, -0.8, 0], "render_asset": "flat.ply"}),
        ("glb", {"up": [0, 0, 1], "front": [-1, 0, 0]}),
        ("glb", {"up": [0, 0, 1], "render_asset": "flat.glb"}),
    ],
)
def test_a_stage_config_turns_a_mesh_alike_on_both_back_ends(tmp_path, ending, config):
    up, front = config["up"], config.get("front", [0, 1, 0])
    write_z_up(mesh := tmp_path / f"flat.{ending}", axes=[np.cross(front, up), front, up])
    (tmp_path / "flat.stage_config.json").write_text(json.dumps(config))
    for run in (trip_in(mesh), pointnav.PointNavEpisodes(open_scenes(mesh), [TRIP])):
        assert run.reset()["scan"][0, 8:16] == pytest.approx(2, abs=0.05)
        follow(run, [STOP])
        assert run.results()[0]["geodesic_m"] == pytest.approx(DETOUR_M, rel=0.03)


def test_a_navmesh_is_kept_only_for_the_body_that_it_was_made_for(tmp_path):
    write_z_up(tmp_path / "flat.glb")
    world = trip_in(tmp_path, sensors=()).task.world(0)
    assert world.is_rebuilt
    world.pathfinder.native.save_nav_mesh(str(navmesh := tmp_path / "flat.navmesh"))
    saved = navmesh.read_bytes()
    assert not trip_in(tmp_path, sensors=()).task.world(0).is_rebuilt
    wide = trip_in(tmp_path, sensors=(), config=SimConfig(radius_m=0.5))
    follow(wide, [FORWARD] * 10)
    assert wide.poses()[0, 0] == pytest.approx(3.5, abs=0.11) and navmesh.read_bytes() == saved
    navmesh.write_bytes(b"not a navmesh")
    assert trip_in(tmp_path, sensors=()).task.world(0).is_rebuilt


def test_an_episode_may_climb_the_stairs(tmp_path):
    climb = Episode("0", "two_storeys", (2, 3), 0.0, (2, 3), None, -1.0, 2.0)
    write_episodes(tmp_path / "climb.json", [climb, dataclasses.replace(climb, scene="elsewhere")])
    scores = evaluate(scenes=str(TWO_STOREYS), episodes=tmp_path / "climb.json", sensors=("blind",))
    assert (
        scores["success"] == 1 and scores["steps"] > 40 and scores["invalid_episodes"] == {"scene missing": 1}
    )


def test_episodes_are_drawn_on_the_navmesh_whatever_their_batch(tmp_path):
    write_z_up(tmp_path / "flat.glb")
    library, kind = find_native_scenes(tmp_path), on_habitat(pointnav.PointNavEpisodes)
    episodes = pending_episodes(library, 5)
    results = play(kind(library, episodes, sensors=()), "oracle")
    assert mean(results, "success") == 1 and len({result["geodesic_m"] for result in results}) == 5
    assert play(kind(library, episodes[3:], sensors=()), "oracle") == results[3:]


def test_objectnav_takes_its_viewpoints_from_the_file(tmp_path):
    dataset = str(write_dataset(tmp_path))
    write_episodes(tmp_path / "beds.json.gz", objectnav.sample_episodes(open_scenes(FLAT), 3))
    scores = evaluate(
        task="objectnav", scenes=dataset, episodes=tmp_path / "beds.json.gz", sensors=("depth",)
    )
    assert scores["success"] == 1
    with pytest.raises(InputError, match="takes its goals from an episode file"):
        evaluate(task="objectnav", scenes=dataset)
    with pytest.raises(InputError, match="--task objectnav"):
        evaluate(scenes=dataset, episodes=tmp_path / "beds.json.gz")


@pytest.mark.parametrize(("label", "category"), [("bed", "bed"), ("office chair", "chair")])
def test_a_datasets_annotations_become_our_categories(tmp_path, label, category):
    """In HM3D's form: a second mesh with a colour for each instance, and a table of the colours."""
    dataset = write_dataset(
        tmp_path,
        semantic_asset="%%CONFIG_NAME_AS_ASSET_FILENAME%%.semantic.gltf.glb",
        semantic_descriptor_filename="%%CONFIG_NAME_AS_ASSET_FILENAME%%.semantic.txt",
    )
    dataset.write_text(dataset.read_text().replace("*.glb", "flat.glb"))
    bed = trimesh.creation.box(bounds=[(3, 0, -2), (3.5, 2, 0)])
    bed.visual.vertex_colors = (255, 0, 0)
    bed.export(tmp_path / "stages" / "flat.semantic.gltf.glb")
    (tmp_path / "stages" / "flat.semantic.txt").write_text(
        f'HM3D Semantic Annotations\n1,FF0000,"{label}",0\n'
    )
    labels = trip_in(dataset, sensors=("semantic",)).reset()["semantic"][0]
    assert labels[32, 32].tolist() == [category_id(category), FIRST_OBJECT + 1]


def test_the_semantic_sensor_needs_annotations(tmp_path, caplog):
    write_z_up(tmp_path / "flat.glb")
    assert trip_in(tmp_path, sensors=("semantic",)).results()[0]["invalid"] == "scene unusable"
    assert "no semantic annotations" in caplog.text


def test_exploring_a_mesh_is_scored_against_what_can_be_seen_in_it(tmp_path):
    write_z_up(tmp_path / "flat.glb")
    library, config = find_native_scenes(tmp_path), SimConfig(max_steps=36)
    results = []
    for run in (
        on_habitat(ExploreEpisodes)(library, [TRIP], config=config),
        ExploreEpisodes(open_scenes(FLAT), [TRIP], config=config),
    ):
        follow(run, [1] * 36)
        results += run.results()
    for name in ("area_m2", "seeable_m2", "coverage"):
        assert results[0][name] == pytest.approx(results[1][name], rel=0.05)


def test_a_damaged_mesh_is_named_and_the_others_are_played(tmp_path, caplog):
    write_z_up(tmp_path / "flat.glb")
    (tmp_path / "torn.glb").write_bytes((tmp_path / "flat.glb").read_bytes()[:300])
    scores = evaluate(scenes=str(tmp_path), episodes=4, video=tmp_path / "videos", video_count=1)
    assert (scores["episodes"], scores["invalid_episodes"]) == (2, {"scene unusable": 2})
    assert "Skipping scene torn" in caplog.text and list((tmp_path / "videos").iterdir())


def test_a_dataset_without_scenes_is_refused(tmp_path):
    (path := tmp_path / "empty.scene_dataset_config.json").write_text(
        '{"stages": {"paths": {".glb": ["x"]}}}'
    )
    with pytest.raises(InputError, match="finds no scenes"):
        find_native_scenes(path)
    path.write_text(path.read_text(), encoding="utf-8-sig")
    with pytest.raises(InputError, match="byte-order mark"):
        find_native_scenes(path)


def test_simulators_are_opened_on_first_use_and_stay_few(monkeypatch):
    from hogwild_envs.habitat import world
    from hogwild_envs.scenes import window as cache

    opened, open_simulator = [], world.open_simulator
    monkeypatch.setattr(
        world, "open_simulator", lambda *a, **k: opened.append(open_simulator(*a, **k)) or opened[-1]
    )
    monkeypatch.setattr(cache, "VISIT_STEPS", 100)
    monkeypatch.setattr(cache, "KEPT_VISIT_STEPS", 100)
    monkeypatch.setattr("hogwild_envs.tasks.core.environments.ROTATE_STEPS", 20)
    scenes = [dataclasses.replace(FLAT, name=str(number)) for number in range(12)]
    envs = on_habitat(pointnav.PointNavVectorEnv)(4, scenes, cache_mb=7, max_steps=5)
    assert not opened
    envs.reset(seed=0)
    most = 0
    for _ in range(300):
        envs.step(np.full(4, FORWARD))
        most = max(most, sum(simulator._initialized and bool(simulator.agents) for simulator in opened))
    assert len(opened) >= 8 and most <= math.floor(7 * 2**20 / world.SIMULATOR_BYTES)
