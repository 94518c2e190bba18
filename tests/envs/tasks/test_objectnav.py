import dataclasses
import math

import gymnasium
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env

from envs.plans import FORWARD, LEFT, STOP, box, follow, mean, play, room
from hogwild_envs.categories import FIRST_OBJECT, category_id
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode, ObjectGoal, open_split, write_episodes
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.camera import Camera, CameraSettings, build_stage
from hogwild_envs.sim.level import build_level
from hogwild_envs.tasks.objectnav.config import OBJECTNAV_SIM, ObjectNavConfig
from hogwild_envs.tasks.objectnav.environments import (
    BASELINES,
    ObjectNavEpisodes,
    ObjectNavVectorEnv,
    sample_episodes,
)
from hogwild_envs.tasks.objectnav.viewpoints import find_viewpoints
from hogwild_envs.tasks.pointnav import PointNavEpisodes

ID = "hogwild_envs:ObjectNav-v0"
HOUSES = open_scenes("generated:val:11")


def thing(category, x, y, size=1.0, **heights):
    return dataclasses.replace(box(x, y, size, **heights), category=category)


def search(scene, start, heading, category, goals=()):
    episode = Episode("0", scene.name, start, heading, (0, 0), object_category=category, object_goals=goals)
    return ObjectNavEpisodes(open_scenes(scene), [episode])


def viewpoints(scene, index=0):
    return find_viewpoints(scene, build_level(scene, radius_m=0.18, height_m=0.88), [index], 0.88)[0].points


@pytest.fixture(scope="module")
def episodes():
    return sample_episodes(HOUSES, 30)


def test_a_walk_to_the_nearer_bed_earns_the_hand_worked_scores():
    """The bed's side is at x = 6.55, so its viewpoints begin at 5.6, which is 3.55 m from the start."""
    beds = [thing("bed", 7.05, 3), thing("bed", 11, 3), thing("sofa", 1, 1)]
    run = search(room(12, objects=beds), (2.05, 3), 0, "bed")
    first = run.reset()
    assert first["object_goal"].tolist() == [[0, 1, 0, 0, 0, 0]]
    assert [category_id("bed"), FIRST_OBJECT] in first["semantic"].reshape(-1, 2).tolist()
    follow(run, [FORWARD] * 14 + [STOP])
    (result,) = run.results()
    assert result["geodesic_m"] == pytest.approx(3.55) and result["distance_to_goal"] == pytest.approx(0.05)
    assert (result["success"], result["spl"], result["category"]) == (1, 1, "bed")
    assert result["return"] == pytest.approx(3.5 - 0.15 + 2.5)
    run.reset()
    follow(run, [FORWARD] * 13 + [STOP])
    assert run.results()[0]["success"] == 0


def test_open_floor_has_a_viewpoint_at_every_grid_point_within_a_metre():
    bed = thing("bed", 4.03, 3.02, yaw=0.4)
    grid = np.mgrid[0:80, 0:60].reshape(2, -1).T / 10
    gaps = shapely.distance(shapely.Polygon(bed.footprint()), shapely.points(grid))
    found = set(map(tuple, viewpoints(room(objects=[bed])).round(6)))
    assert set(map(tuple, grid[(gaps > 0.22) & (gaps <= 1)])) <= found
    assert found <= set(map(tuple, grid[(gaps >= 0.18) & (gaps <= 1)]))


@pytest.mark.parametrize(("top", "is_seen"), [(2.5, False), (0.3, True)])
def test_a_wall_hides_an_object_unless_the_camera_sees_over_it(top, is_seen):
    scene = room(walls=[(4, 0, 4, 5, 0, top)], objects=[thing("plant", 4.3, 2, 0.4)])
    assert (viewpoints(scene)[:, 0] < 4).any() == is_seen


def test_the_camera_sees_each_object_from_its_viewpoints():
    scene, rng = HOUSES.load(1), np.random.default_rng(0)
    level = build_level(scene, radius_m=0.18, height_m=0.88)
    camera = Camera(CameraSettings(width=128, height=128, hfov_deg=110, height_m=0.88), 1)
    camera.stages[0] = build_stage(scene)
    images, seen = camera.new_images(1, ["semantic"]), []
    for index, found in enumerate(find_viewpoints(scene, level, range(len(scene.objects)), 0.88)):
        item = scene.objects[index]
        for x, y in rng.permutation(found.points)[:10]:
            dx, dy, dz = item.centre[0] - x, item.centre[1] - y, (item.bottom_m + item.top_m) / 2 - 0.88
            camera.render([0], x, y, math.atan2(dy, dx), math.atan2(dz, math.hypot(dx, dy)), **images)
            seen.append(FIRST_OBJECT + index in images["semantic"][..., 1])
    assert len(seen) > 100 and np.mean(seen) > 0.98


def test_the_distance_is_pointnavs_to_the_nearest_viewpoint(episodes):
    run = ObjectNavEpisodes(HOUSES, episodes, sensors=())
    for row in range(0, len(episodes), 5):
        episode = episodes[row]
        points = {point[:2] for goal in episode.object_goals for point in goal.viewpoints}
        each = [dataclasses.replace(episode, goal=point) for point in points]
        twin = PointNavEpisodes(HOUSES, each, sensors=(), config=SimConfig(**OBJECTNAV_SIM)).batch
        assert episode.geodesic_m == pytest.approx(twin.agents["distance_m"][~twin.done].min(), abs=1e-3)
        path_m = np.hypot(*np.diff(run.shortest_path(row), axis=0).T).sum()
        assert path_m == pytest.approx(episode.geodesic_m, abs=1e-3)


def test_the_oracle_finds_everything_and_random_actions_do_not(episodes):
    run = ObjectNavEpisodes(HOUSES, episodes, sensors=())
    results = play(run, "oracle", BASELINES)
    assert mean(results, "success") == 1 and mean(results, "spl") > 0.9
    assert len({result["category"] for result in results}) >= 5
    assert mean(play(run, "random", BASELINES), "success") < 0.1


def test_the_expert_recovers_when_it_is_not_followed():
    envs = ObjectNavVectorEnv(8, HOUSES, sensors=(), autoreset_mode="SameStep", max_steps=250)
    envs.reset(seed=0)
    rng, successes = np.random.default_rng(0), []
    for _ in range(300):
        infos = envs.step(np.where(rng.random(8) < 0.15, LEFT, envs.expert_actions()))[4]
        if infos:
            successes += infos["final_info"]["success"][infos["_final_info"]].tolist()
    assert len(successes) > 20 and np.mean(successes) > 0.95


def test_a_file_brings_its_own_viewpoints_to_scenes_without_objects(episodes, tmp_path):
    write_episodes(tmp_path / "val.json.gz", episodes[:5])
    scene = HOUSES.load(HOUSES.index(episodes[0].scene))
    unlabelled = [dataclasses.replace(item, category="thing") for item in scene.objects]
    run = ObjectNavEpisodes(
        *open_split(tmp_path / "val.json.gz", dataclasses.replace(scene, objects=unlabelled), objects=True)
    )
    results = play(run, "oracle", BASELINES)
    assert mean(results, "success") == 1
    assert [r["geodesic_m"] for r in results] == pytest.approx([e.geodesic_m for e in episodes[:5]], abs=1e-3)


@pytest.mark.parametrize(
    ("category", "points", "cause"),
    [
        ("fridge", [], "category not among the goals"),
        ("toilet", [], "no viewpoints"),
        ("toilet", [(20, 3, 0)], "goal off the floor"),
        ("bed", [], "goal unreachable"),
    ],
)
def test_episodes_that_cannot_run_give_their_cause(category, points, cause):
    scene = room(walls=[(4, 0, 4, 6)], objects=[thing("bed", 6, 3)])
    goals = (ObjectGoal("0", (0, 0), 0, tuple(points)),) if points else ()
    assert search(scene, (1, 1), 0, category, goals).results()[0]["invalid"] == cause


@pytest.mark.filterwarnings("error")
def test_gymnasium_makes_it_with_other_categories():
    check_env(gymnasium.make(ID, scenes=HOUSES, render_mode="rgb_array").unwrapped)
    envs = gymnasium.make_vec(ID, 4, scenes=HOUSES, categories=["fridge", "Television"], sensors="rgb+gps")
    observation, _ = envs.reset(seed=0)
    assert isinstance(envs, ObjectNavVectorEnv) and envs.single_action_space.n == 6
    assert observation in envs.observation_space and observation["object_goal"].shape == (4, 2)
    assert set(observation) == {"rgb", "gps", "object_goal", "previous_action", "collided"}


def test_scenes_without_objects_get_one_clear_error(caplog):
    with pytest.raises(InputError, match="no labelled objects"):
        sample_episodes(open_scenes([room(name="a"), room(name="b")]), 1)
    assert not caplog.records


def test_bare_generated_houses_are_passed_over_in_silence(caplog):
    assert not HOUSES.load(0).objects
    assert sample_episodes(HOUSES, 1)[0].scene == HOUSES.name(1) and not caplog.records


@pytest.mark.parametrize(
    ("categories", "message"), [((), "at least one"), (("sofaa",), "'sofa'"), (("tv", "tv_monitor"), "once")]
)
def test_bad_categories_are_explained(categories, message):
    with pytest.raises(InputError, match=message):
        ObjectNavConfig(categories=categories)
