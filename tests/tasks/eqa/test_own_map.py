"""The grounded agent's map, and the ways that it plans on it, in scenes whose answers are known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from envs.plans import room
from envs.tasks.eqa.samples import flat, thing
from hogwild.tasks.eqa.grounded import advice, own_map, ways
from hogwild.tasks.eqa.grounded.segmenter import Lens
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT
from hogwild_envs.sim.camera import build_stage
from hogwild_envs.sim.mapping import FREE, OCCUPIED
from hogwild_envs.sim.planning.frontiers import BEARINGS_DEG, READINGS, SQUARE_M, new_frontiers
from hogwild_envs.tasks.eqa.demonstrations import PoseCamera
from hogwild_envs.tasks.eqa.rules import EQA_CONFIG


class Walker:
    """Its map has the scene's axes, and its origin at the start."""

    def __init__(self, scene, start, config=EQA_CONFIG):
        self.start, self.lens, self.stage = np.array(start), Lens(config), build_stage(scene)
        self.planner = own_map.new_surveyor(self.lens), new_frontiers(1, own_map.MAPPED_M)
        self.spoil = np.asarray
        self.memory = np.zeros((1, own_map.MEMORY), np.float32)

    def look(self, x, y, heading_rad, sighting=(0, 0, 0)):
        pose, out = np.array([[x, y, heading_rad]], float), np.zeros((1, ways.FEATURES), np.float32)
        depths_m = self.lens.metres(PoseCamera(self.lens.sim).render(self.stage, pose, "depth")["depth"])
        depths_m = self.spoil(depths_m).astype(np.float32)
        pose[0, :2] -= self.start
        ways.remember(*self.planner, self.memory, pose, depths_m, np.float32([sighting]), out)
        return out[0]

    def look_around(self, x, y):
        for turn in range(12):
            self.look(x, y, turn * math.tau / 12)

    def centres(self, is_chosen):
        squares = self.memory[0, -(own_map.SIDE**2) :].reshape(own_map.SIDE, -1)
        places = (np.argwhere(is_chosen(squares))[:, ::-1] + own_map.SIDE // 2) % own_map.SIDE
        return shapely.points((places - own_map.SIDE // 2 + 0.5) * SQUARE_M + self.start)


def best_bearings(features):
    costs = features[-ways.WAYS :].reshape(-1, READINGS)[:, : len(BEARINGS_DEG)]
    return [BEARINGS_DEG[falls.argmax()] if falls.any() else None for falls in costs]


@pytest.mark.parametrize(("pitch_deg", "width"), [(-15, 32), (0, 32), (-30, 64), (-15, 16)])
def test_what_is_mapped_is_where_the_walls_and_the_furniture_are(pitch_deg, width):
    config = EQA_CONFIG.changed(pitch_deg=pitch_deg, image_width=width, image_height=width)
    scene = room(6, 5, objects=[thing("bed", 4.5, 3.5, 0, top=0.4), thing("wardrobe", 1, 4.4, 0, top=2)])
    floor = shapely.box(0, 0, 6, 5)
    solid = shapely.union_all([floor.exterior, *(shapely.Polygon(o.footprint()) for o in scene.objects)])
    walker, random = Walker(scene, (3, 1.5), config), np.random.default_rng(0)
    for _ in range(40):
        walker.look(*random.uniform((1.5, 1), (3.5, 2.3)), random.uniform(0, math.tau))
    occupied, free = walker.centres(lambda s: s >= OCCUPIED), walker.centres(lambda s: s == FREE)
    assert shapely.distance(solid, occupied).max() < (0.3 if width > 16 else 0.45)
    assert shapely.distance(shapely.Point(4.1, 3.1), occupied).min() < 0.3  # the low bed
    assert shapely.contains(floor.buffer(0.1), free).all() and 20 < len(free) * SQUARE_M**2 < 28
    assert own_map.mapped_m2(walker.memory) == pytest.approx((len(free) + len(occupied)) * SQUARE_M**2, 1e-3)


@pytest.mark.parametrize("changes", [{"depth_noise": 0.05}, {"max_depth_m": 2.0}])
def test_noisy_or_clipped_depths_put_no_walls_in_an_empty_corridor(changes):
    config, random = EQA_CONFIG.changed(**changes), np.random.default_rng(0)
    walker = Walker(room(30, 3), (15, 1.5), config)
    walker.spoil = lambda depths_m: depths_m * random.normal(1, config.depth_noise, depths_m.shape)
    for metres in np.arange(15, 19, 0.25):
        features = walker.look(metres, 1.5, 0)
    assert abs(shapely.get_y(walker.centres(lambda s: s >= OCCUPIED)) - 1.5).min() > 1
    assert abs(best_bearings(features)[0]) <= 20


@pytest.mark.parametrize("start_y", [2, 2.07, 2.13])
def test_neither_blank_frames_nor_walking_along_a_wall_opens_a_closed_room(start_y):
    walker = Walker(room(5, 4), (2.5, start_y))
    for place in ((2.5, start_y), (1.5, 1.5), (3.5, 2.5)):
        walker.look_around(*place)
    for metres in np.arange(0.5, 4.5, 0.25):
        walker.look(metres, 0.105, 0)
    walker.spoil = np.zeros_like
    for _ in range(8):
        features = walker.look(2.5, 2, 0)
    assert best_bearings(features) == [None] * 3


def test_a_wall_is_sensed_at_its_distance_along_every_ray():
    features = Walker(flat(), (12, 2)).look(12, 2, math.pi / 2)
    assert features[: own_map.RAYS] == pytest.approx(math.sqrt(2) - 1.4, abs=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_way_goes_on_from_the_start_although_a_frontier_behind_is_nearer(sign):
    walker = Walker(room(30, 3), (15, 1.5))
    for metres in range(4):
        walker.look_around(15 + sign * metres, 1.5)
    *onward, to_target = best_bearings(walker.look(15 + sign, 1.5, math.pi / 2))
    assert all(-110 <= sign * bearing <= -55 for bearing in onward) and to_target is None


def test_the_way_to_the_target_goes_round_what_is_between():
    shelves = [thing("shelf", 4, y, 0, top=2) for y in (0.5, 1.5, 2.5)]  # with a gap on the left
    walker = Walker(room(8, 4.5, objects=shelves), (2, 1))
    for place in ((6, 1), (6, 3.7), (2, 3.7), (2, 1)):
        walker.look_around(*place)
    walker.look(2, 1, 0, sighting=(4, 0, 1))
    features = walker.look(2, 1, math.pi / 2)
    sureness, _, sin, cos, _ = features[own_map.SENSED :][: own_map.TRACKED]
    assert (sin / sureness, cos / sureness) == pytest.approx((-1, 0), abs=1e-5)
    assert -35 <= best_bearings(features)[-1] <= 0


def test_a_walk_that_leaves_the_start_off_the_map_still_has_a_way():
    walker = Walker(room(60, 3), (2, 1.5))
    for metres in np.arange(2, 24, 0.5):
        features = walker.look(metres, 1.5, 0)
    assert np.isfinite(features).all() and None not in best_bearings(features)[:2]


def test_following_the_advice_finds_the_way_out_of_a_dead_end():
    shelves = [thing("shelf", 4, y, 0, top=2) for y in (0.5, 1.5, 2.5)]
    walker = Walker(room(16, 4.5, objects=shelves), (2, 1))
    place, heading_rad, action = 2 + 1j, 0.0, FORWARD
    for _ in range(100):
        features = walker.look(place.real, place.imag, heading_rad)
        (action,) = advice.searching(features[None], np.array([action]))
        place += 0.25 * np.exp(1j * heading_rad) * (action == FORWARD)
        heading_rad += math.radians({FORWARD: 0, LEFT: 15, RIGHT: -15}[action])
        assert 0 < place.imag < 4.5 and not (3.5 < place.real < 4.5 and place.imag < 3)
    assert place.real > 6


@pytest.mark.parametrize(
    ("left_m", "sighting", "is_found"),
    [(8, (0, 5, 0.5), True), (8, (5, 0, 0.5), False), (8, (0, 5, 0.01), False), (2, (0, 0, 0), True)],
)
def test_the_expert_advises_only_near_the_goal_or_after_a_true_sighting(left_m, sighting, is_found):
    """The agent has not moved, and the target is 5 m to its left."""
    agents = dict.fromkeys(("odom_x", "odom_y", "odom_rad"), 0)
    agents |= {"x": 10, "y": 3, "heading_rad": math.pi / 2, "distance_m": left_m}
    task = SimpleNamespace(batch=SimpleNamespace(agents=agents), targets=np.array([[5.0, 3.0]]))
    memories = np.zeros((1, own_map.MEMORY))
    memories[0, [own_map.TARGET_X, own_map.TARGET_Y, own_map.SURENESS]] = sighting
    assert advice.has_found(task, memories).tolist() == [is_found]
