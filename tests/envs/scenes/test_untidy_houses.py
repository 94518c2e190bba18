import os
import subprocess
import sys
from random import Random

import numpy as np
import pytest
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.drawing import draw_scene
from hogwild_envs.scenes.generator import SPLIT_SIZES, generate_house
from hogwild_envs.scenes.generator.untidy import build_untidy_house
from hogwild_envs.scenes.generator.untidy.draft import Draft, Piece
from hogwild_envs.scenes.generator.untidy.mix import Mix, draw_mix
from hogwild_envs.scenes.generator.untidy.placing import choose_pieces
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.scenes.scene import NO_INDEX
from hogwild_envs.sim.level import blockers, build_level, free_space
from hogwild_envs.tasks.pointnav import sample_episodes

HOUSE_COUNT = int(os.environ.get("HOGWILD_TEST_HOUSES", 60))


@pytest.fixture(scope="module")
def houses():
    return [generate_house("untidy-train", index) for index in range(HOUSE_COUNT)]


def built(building, seed, **amounts):
    """With one seed, the building is the same whatever the clutter."""
    mix = Mix(**{"building": building, "warp": "none", "is_scan": False, "passage_m": 0.3} | amounts)
    return build_untidy_house(Random(seed), "house", 6, mix)


def floor_of(house):
    return shapely.Polygon(house.floor[0], house.floor[1:])


def holes_of(house):
    return np.array([shapely.Polygon(ring) for ring in house.floor[1:]], dtype=object)


def connected_share(house, radius_m):
    areas = shapely.area(shapely.get_parts(free_space(house.floor, *blockers(house, 0.88), radius_m)))
    return areas.max() / areas.sum()


def wall_vectors(house):
    return (house.walls.segments[:, 2:] - house.walls.segments[:, :2]) @ [1, 1j]


def test_every_workers_share_of_a_mixed_split_has_both_kinds_of_house(monkeypatch):
    for builder in ("build_house", "build_untidy_house"):
        monkeypatch.setattr(f"hogwild_envs.scenes.generator.{builder}", lambda *_, kind=builder: kind)
    kinds = np.array([generate_house("mixed-train", index) for index in range(800)]) == "build_house"
    assert kinds.reshape(-1, 4).mean(0) == pytest.approx(0.5, abs=0.1)


def test_the_untidy_splits_open_by_name():
    assert [len(open_scenes(f"generated:untidy-{s}")) for s in ("train", "val", "test")] == [10**6, 200, 200]
    library = open_scenes("generated:untidy-val:20")
    assert library.load(library.index("untidy-val-000012")).name == "untidy-val-000012"
    assert library.index("val-000012") is None
    assert open_scenes("generated:val").index("untidy-val-000012") is None
    with pytest.raises(InputError, match="Did you mean 'untidy-val'"):
        open_scenes("generated:untidy_val")


def test_no_house_is_in_two_splits():
    walls = {generate_house(split, k).walls.segments.tobytes() for split in SPLIT_SIZES for k in range(8)}
    assert len(walls) == 8 * len(SPLIT_SIZES)


@pytest.mark.slow
def test_a_house_is_the_same_in_another_process():
    walls = "[generate_house('untidy-val', k).walls.segments.tolist() for k in range(12)]"
    code = f"from hogwild_envs.scenes.generator import generate_house; print({walls})"
    other = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "5"})
    assert (
        other.decode() == f"{[generate_house('untidy-val', k).walls.segments.tolist() for k in range(12)]}\n"
    )


def test_houses_are_valid_and_their_walls_are_the_edge_of_the_floor(houses):
    for house in houses:
        floor = floor_of(house)
        assert floor.is_valid, house.name
        assert house.floor_area_m2() == pytest.approx(floor.area), house.name
        assert shapely.equals(
            shapely.multilinestrings(house.walls.segments.reshape(-1, 2, 2)), floor.boundary
        )
        assert all(0 <= room < len(house.rooms) for door in house.doors for room in door.rooms)
        for item in house.objects:
            assert shapely.Polygon(house.rooms[item.room].outline).contains(shapely.Point(item.centre))
            assert item.support == NO_INDEX or house.objects[item.support].top_m == item.bottom_m


def test_the_floor_stays_in_one_piece(houses):
    assert min(connected_share(house, 0.1) for house in houses) > 0.95
    assert np.mean([connected_share(house, 0.18) > 0.95 for house in houses]) > 0.9


def test_navigation_meshes_stay_small(houses):
    sizes = [len(build_level(house, radius_m=0.1, height_m=0.88).mesh.vertices) for house in houses]
    assert np.mean(sizes) < 900
    assert max(sizes) < 3000


def test_houses_can_be_packed_and_drawn(houses, tmp_path):
    write_pack(tmp_path / "untidy.h5", houses[:4])
    library = open_scenes(tmp_path / "untidy.h5")
    for index, house in enumerate(houses[:4]):
        assert np.array_equal(
            draw_scene(library.load(index), pixels=64).array(), draw_scene(house, pixels=64).array()
        )


def test_about_half_are_homes_and_a_fifth_of_those_are_clean():
    mixes = [draw_mix(Random(seed)) for seed in range(2000)]
    homes = [mix for mix in mixes if mix.building == "home"]
    assert len(homes) / len(mixes) == pytest.approx(0.55, abs=0.04)
    assert np.mean([mix.is_clean for mix in homes]) == pytest.approx(0.2, abs=0.04)


def test_legs_are_thin_posts_in_groups():
    holes = holes_of(built("offices", 0, legs=900))
    legs = holes[shapely.area(holes) < 0.01]
    assert len(legs) >= 16
    assert np.median(shapely.area(legs)) == pytest.approx(0.045**2, abs=0.0015)
    assert (shapely.dwithin(legs[:, None], legs, 1.0).sum(axis=1) > 1).mean() > 0.9


def test_stray_cells_can_be_dense():
    holes = holes_of(built("home", 1, specks=2000))
    cells = holes[np.isclose(shapely.area(holes), 0.05**2)]
    per_m2 = shapely.dwithin(cells[:, None], cells, 1.5).sum(axis=1) / (np.pi * 1.5**2)
    assert len(cells) > 50
    assert per_m2.min() < 0.3
    assert per_m2.max() > 1


@pytest.mark.parametrize("is_scan", [False, True])
def test_ragged_walls_stray_up_to_a_decimetre(is_scan):
    clean, ragged = built("maze", 2), built("maze", 2, ragged=800, is_scan=is_scan)
    strayed_m = shapely.distance(shapely.points(np.concatenate(ragged.floor)), floor_of(clean).boundary)
    assert (strayed_m > 0.03).sum() > 100
    assert strayed_m.max() < 0.101


def test_barriers_leave_gaps_that_only_a_small_agent_passes():
    house = built("maze", 3, barriers=500)
    assert connected_share(house, 0.1) > 0.99
    assert connected_share(house, 0.24) < 0.8 < connected_share(built("maze", 3), 0.24)


def test_slits_pierce_walls_but_open_no_way():
    shut, pierced = built("maze", 4), built("maze", 4, slit_tries=10)
    assert len(pierced.floor) >= len(shut.floor) + 3
    shut_space, pierced_space = (floor_of(house).buffer(-0.1) for house in (shut, pierced))
    assert len(pierced_space.interiors) == len(shut_space.interiors)


def test_offices_have_long_corridors_and_loops():
    offices = [built("offices", seed) for seed in range(10)]
    for house in offices:
        assert (
            max(np.linalg.norm(r.outline[1] - r.outline[0]) for r in house.rooms if r.kind == "corridor") > 14
        )
    assert sum(any(shapely.length(holes_of(house)) > 30) for house in offices) >= 3


def test_halls_are_open_and_hold_fixtures():
    halls = [built("halls", seed) for seed in range(10)]
    assert sum(not floor_of(house).buffer(-2.5).is_empty for house in halls) >= 5
    assert sum(len(house.floor) > 8 for house in halls) >= 3


def test_mazes_make_long_detours():
    episodes = sample_episodes(open_scenes([built("maze", seed) for seed in range(4)]), 60)
    assert max(e.geodesic_m / np.linalg.norm(np.subtract(e.start, e.goal)) for e in episodes) > 4


@pytest.mark.parametrize(("warp", "is_square"), [("none", True), ("slant", False), ("bend", False)])
def test_warps_take_walls_off_the_square(warp, is_square):
    walls = wall_vectors(built("offices", 5, warp=warp))
    assert (np.abs(np.angle((walls / walls[0]) ** 4)).max() < 0.01) == is_square


def test_a_piece_is_left_out_only_if_it_would_block_the_way():
    def post(x, y):
        return Piece.solid([(x, y), (x + 0.1, y), (x + 0.1, y + 0.1), (x, y + 0.1)])

    corridor = np.array([(0, 0), (10, 0), (10, 1.0), (0, 1.0)])
    left, right, further, outside = post(5, 0.25), post(5, 0.65), post(7, 0.65), post(5, 3)
    draft = Draft(rings=[corridor], rooms=[], doors=[], surfaces=(), ceiling_m=2.5)
    draft.proposed = [left, right, further, outside]
    assert choose_pieces(draft, draft.floor(), 0.4) == [left, further]
    assert choose_pieces(draft, draft.floor(), 0.2) == [left, right, further]


@pytest.mark.parametrize(
    ("split", "index", "area_m2", "walls_m"),
    [
        ("untidy-train", 0, 115.5909, 192.7169),
        ("untidy-train", 1, 376.1383, 436.1902),
        ("untidy-train", 12, 109.7005, 195.5279),
        ("untidy-train", 30, 332.6689, 357.7576),
        ("untidy-train", 33, 679.0911, 660.8260),
        ("untidy-val", 12, 274.4694, 313.0171),
        ("untidy-test", 199, 293.9103, 404.5413),
    ],
)
def test_a_name_keeps_its_house(split, index, area_m2, walls_m):
    """Sums and not bytes, since the last digits of a crossing point depend on GEOS."""
    house = generate_house(split, index)
    assert (house.floor_area_m2(), abs(wall_vectors(house)).sum()) == pytest.approx(
        (area_m2, walls_m), abs=1e-4
    )
