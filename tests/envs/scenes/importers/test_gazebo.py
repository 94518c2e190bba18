import math

import numpy as np
import pytest
import shapely
from scipy.spatial.transform import Rotation

from envs.scenes.sample_files import floor_of, load, walkable
from envs.scenes.worlds import box, cylinder, include, link, load_world, model, pose, room, sphere, thing
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.drawing import FLOOR, draw_scene
from hogwild_envs.scenes.importers.gazebo.obstacles import FLAT_M
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.sim.level import STEP_OVER_M, build_level

QUARTER = math.pi / 2
CRATE = thing("crate", box(), "0 0 0.5")
PLANE = "<plane><normal>0 0 1</normal><size>100 100</size></plane>"
MESH = "<mesh><uri>model://tree/tree.dae</uri></mesh>"
TRIANGLE = "<polyline><point>0 0</point><point>1 0</point><point>0 1</point><height>1</height></polyline>"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "yard.world"


def extent(scene):
    """The least x, y and z of the walls, and then the greatest."""
    points, heights = scene.walls.segments.reshape(-1, 2), scene.walls.heights_m
    return (*points.min(axis=0), heights.min(), *points.max(axis=0), heights.max())


def near(*numbers, within=1e-6):
    return pytest.approx(numbers, abs=within)


def state(*parts):
    return f"<state world_name='w'>{''.join(parts)}</state>"


def saved(name, *parts, tag="model"):
    return f"<{tag} name='{name}'>{''.join(parts)}</{tag}>"


def joins(scene, start, goal, radius_m=0.2, height_m=1.5):
    ends = shapely.MultiPoint([start, goal])
    return any(part.contains(ends) for part in walkable(scene, radius_m, height_m))


def test_an_open_world_has_four_metres_all_round_and_no_wall_at_its_edge(path):
    scene = load_world(path, thing("crate", box("2 1 1"), "10 -20 0.5"))
    assert (scene.name, scene.source) == ("yard", "gazebo")
    assert floor_of(scene).equals(shapely.box(5, -24.5, 15, -15.5) - shapely.box(9, -20.5, 11, -19.5))
    assert extent(scene) == near(9, -20.5, 0, 11, -19.5, 1)
    assert len(scene.walls.segments) == 4
    assert np.array_equal(scene.to_source, np.eye(4))


def test_collisions_count_and_visuals_do_not(path):
    visual = f"<visual name='v'><geometry>{MESH}</geometry></visual>"
    ghost = model("ghost", f"<link name='l'>{visual}</link>", static="false")
    scene = load_world(path, model("crate", link(box("1 1 2"), visual)), ghost, thing("none", "<empty/>"))
    assert extent(scene) == near(-0.5, -0.5, 0, 0.5, 0.5, 1)


def test_a_lone_model_is_a_world(tmp_path):
    (tmp_path / "crate.sdf").write_text(f"<sdf version='1.6'>{thing('crate', box(), '1 2 0.5')}</sdf>")
    assert extent(load(tmp_path / "crate.sdf")) == near(0.5, 1.5, 0, 1.5, 2.5, 1)


def test_poses_are_composed_in_three_dimensions(path):
    # The roll turns the link's y upwards and its z to -y, and then the yaw turns -y to +x.
    shape = link(box("1 2 4"), pose("0 1 0"), pose("0 0 3"))
    inner = model("inner", pose(f"2 0 0 {QUARTER} 0 0"), shape, static="false")
    scene = load_world(path, model("outer", pose(f"10 0 0.5 0 0 {QUARTER}"), inner))
    assert extent(scene) == near(11, 1.5, 0.5, 15, 2.5, 2.5)


@pytest.mark.parametrize(
    ("rotation", "attributes", "size"),
    [
        (f"{QUARTER} 0 0", "", (1, 3, 2)),
        (f"0 {-QUARTER} 0", "", (3, 2, 1)),
        (f"{QUARTER} 0 {QUARTER}", "", (3, 1, 2)),
        ("3.14 1.57 0", "", (3, 2, 1)),
        ("90 0 90", "degrees='true'", (3, 1, 2)),
        ("0.5 0.5 0.5 0.5", "rotation_format='quat_xyzw'", (3, 1, 2)),
        ("0 0 2 2", "rotation_format='quat_xyzw'", (2, 1, 3)),
    ],
)
def test_a_box_may_lie_on_any_face(path, rotation, attributes, size):
    scene = load_world(path, model("m", pose(f"0 0 2 {rotation}", attributes), link(box("1 2 3"))))
    x, y, z = np.divide(size, 2)
    assert extent(scene) == near(-x, -y, 2 - z, x, y, 2 + z, within=0.005)


def frame(name, at, attributes="", relative_to=""):
    return f"<frame name='{name}' {attributes}>{pose(at, f'relative_to={relative_to!r}')}</frame>"


@pytest.mark.parametrize(
    "parts",
    [
        [model("m", pose("2 0 0", "relative_to='f'"), link(box())), frame("f", f"3 0 0.5 0 0 {QUARTER}")],
        [frame("f", "3 0 0"), model("m", pose("0 2 0.5", "frame='f'"), link(box()))],
        [model("m", pose("3 2 0.5", "relative_to='world'"), link(box(), pose("0 0 0", "frame=''")))],
        [
            model(
                "m",
                frame("a", "3 0 0"),
                frame("b", "0 2 0", "attached_to='a'"),
                link(box(), pose("0 0 0.5", "relative_to='b'")),
            )
        ],
        [model("m", link(box(), pose("9 9 9 1 2 3"), pose("3 2 0.5", "relative_to='__model__'")))],
        [
            model("a", pose("1 0 0"), model("b", pose("1 0 0"), frame("c", "1 0 0"))),
            model("m", pose("0 2 0.5", "relative_to='a::b::c'"), link(box())),
        ],
        [
            model(
                "m",
                f"<link name='base'>{pose('3 0 0')}</link>",
                f"<joint name='j'><child>base</child>{pose('0 2 0')}</joint>",
                link(box(), pose("0 0 0.5", "relative_to='j'")),
            )
        ],
        [
            model("m", pose("3 2 0"), frame("f", "0 0 -0.5"), link(box())).replace(
                ">", " placement_frame='f'>", 1
            )
        ],
    ],
)
def test_poses_follow_named_frames(path, parts):
    assert extent(load_world(path, *parts)) == near(2.5, 1.5, 0, 3.5, 2.5, 1)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([saved("m", pose("5 0 0"))], (5.5, 0.5, 0, 6.5, 1.5, 1)),
        ([saved("m", pose("5 0 0"), saved("link", pose("0 7 0"), tag="link"))], (-0.5, 7.5, 0, 0.5, 8.5, 1)),
        ([saved("m", pose("0 0 0"), "<scale>2 4 3</scale>")], (0, -1, 0, 2, 3, 2)),
        ([saved("m")], (0.5, 0.5, 0, 1.5, 1.5, 1)),
        ([saved("gone", pose("5 0 0"))], (0.5, 20.5, 0, 1.5, 21.5, 1)),
        (
            [f"<insertions>{CRATE}</insertions><deletions><name>m</name></deletions>"],
            (-0.5, -0.5, 0, 0.5, 0.5, 1),
        ),
    ],
)
def test_the_first_state_overrides_the_models(path, parts, expected):
    original = model("m", pose("0 20 0"), link(box(), pose("1 0 0"), pose("0 1 0.5")))
    scene = load_world(path, original, state(*parts), state(saved("m", pose("50 50 0"))))
    assert extent(scene) == near(*expected)


def test_the_state_of_a_nested_model_is_in_the_worlds_frame(path):
    nested = model("outer", thing("inner", cylinder(0.25, 1)))
    moved = saved("outer", pose("9 9 0"), saved("inner", pose("1 2 0"), "<scale>1 2 3</scale>"))
    assert extent(load_world(path, nested, state(moved))) == near(0.5, 1.5, 0, 1.5, 2.5, 1.5, within=0.003)


def test_what_the_state_deletes_is_not_refused(path):
    deletions = "<deletions><name>ball</name><name>table</name></deletions>"
    table = include("model://table", "<name>table</name>")
    assert load_world(path, CRATE, thing("ball", sphere()), table, state(deletions)).floor_area_m2() == 80


@pytest.mark.parametrize(("radius_m", "sides"), [(0.002, 3), (0.01, 5), (0.075, 12), (0.5, 29), (5, 91)])
def test_a_cylinder_is_enclosed_by_as_few_sides_as_can_be(path, radius_m, sides):
    scene = load_world(path, thing("post", cylinder(radius_m), "1 2 0"))
    corners = scene.walls.segments[:, :2] - (1, 2)
    assert len(corners) == sides
    assert shapely.LinearRing(corners).distance(shapely.Point(0, 0)) >= radius_m
    assert np.hypot(*corners.T).max() <= radius_m + 0.003
    assert sides == 3 or radius_m / math.cos(math.pi / (sides - 1)) > radius_m + 0.003
    assert scene.walls.heights_m.tolist() == [[0, 0.5]] * sides


def test_a_low_robot_passes_under_a_beam_and_steps_over_a_rug(path):
    assert FLAT_M == STEP_OVER_M
    beam, rug = thing("beam", box("0.2 4 0.2"), "3 2 0.6"), thing("rug", box("1 4 0.05"), "2 2 0.025")
    scene = load_world(path, room(), beam, rug)
    assert joins(scene, (1, 2), (5, 2), height_m=0.45)
    assert not joins(scene, (1, 2), (5, 2), height_m=0.55)


@pytest.mark.parametrize("shape", [box("5 5 0.1"), cylinder(2.5, 0.1)])
def test_a_tall_robot_has_no_room_inside_a_table(path, shape):
    scene = load_world(path, thing("table", shape, "0 0 0.8"))
    (around,) = walkable(scene, 0.05, 1.5)
    assert around.distance(shapely.Point(0, 0)) == pytest.approx(2.55, abs=0.005)
    assert joins(scene, (0, 0), (5, 5), height_m=0.5)


def test_a_crate_has_a_top_and_the_ceiling_clears_the_tallest_thing(path):
    scene = load_world(path, CRATE, thing("tower", box("1 1 4"), "3 0 2"))
    assert [(item.centre, item.size_m, item.top_m) for item in scene.objects] == [((0, 0), (1, 1), 1)]
    assert scene.ceiling_m == 4


@pytest.mark.parametrize("more", ["", thing("bin", box("0.5 0.5 1"), "8 2 0.5")])
@pytest.mark.parametrize("crack_m", [0, 0.1])
def test_a_building_has_only_its_inside(path, crack_m, more):
    floor = floor_of(load_world(path, room(crack_m), more))
    assert floor.symmetric_difference(shapely.box(0, 0, 6, 4)).area <= 0.2 * crack_m + 1e-9


def test_a_door_to_the_outside_makes_an_open_world(path):
    scene = load_world(path, room(door_m=0.9))
    assert floor_of(scene).bounds == near(-4.2, -4.2, 10.2, 8.2)
    assert joins(scene, (3, 2), (-3, -3))


@pytest.mark.parametrize(("count", "spacing_m"), [(4, 30), (25, 2)])
def test_a_shed_in_a_field_is_no_building(path, count, spacing_m):
    places = np.array(list(np.ndindex(math.isqrt(count), math.isqrt(count)))) * spacing_m + (8, 0)
    scene = load_world(path, room(), *(thing(f"{x},{y}", box(), f"{x} {y} 0.5") for x, y in places))
    assert floor_of(scene).contains(shapely.MultiPoint([(3, 2), (-3, -3)]))


@pytest.mark.parametrize(
    ("ground", "height_m"),
    [
        (thing("ground", PLANE, "0 0 0"), 0),
        (thing("ground", PLANE, "0 0 -2"), -2),
        (include("model://ground_plane") + include("model://sun/"), 0),
        (include("model://ground_plane", pose("0 0 3")), 3),
        (include("model://ground_plane") + state(saved("ground_plane", pose("0 0 1"))), 1),
        (include("\n https://fuel.gazebosim.org/1.0/OpenRobotics/models/Ground Plane\n"), 0),
        (include("https://fuel.ignitionrobotics.org/1.0/openrobotics/models/ground%20plane/1"), 0),
        (include("https://fuel.gazebosim.org/1.0/OpenRobotics/models/Sun"), 0),
        (thing("slab", box("9000 9000 10"), "0 0 -5"), 0),
        (thing("slab", box("20 20 1"), "0 0 -1"), -0.5),
        (thing("cellar", box("20 20 1"), "0 0 -4"), 0),
        (include("model://ground_plane") + thing("slab", box("6 4 0.2"), "3 2 0.1"), 0.2),
        (thing("a", box("3 4 0.2"), "1.5 2 0") + thing("b", box("3 4 0.2"), "4.5 2 0"), 0.1),
    ],
)
def test_heights_are_measured_from_the_ground_or_the_slab(path, ground, height_m):
    scene = load_world(path, ground, room(z=1 + height_m))
    assert floor_of(scene).equals(shapely.box(0, 0, 6, 4))
    assert extent(scene) == near(-0.2, -0.2, 0, 6.2, 4.2, 2)
    assert scene.origin == near(0, 0, height_m)


def test_a_platform_in_a_room_is_an_obstacle(path):
    platform, post = thing("stage", box("3 4 0.2"), "1.5 2 0.1"), thing("post", cylinder(0.1), "1 2 0.7")
    assert floor_of(load_world(path, room(), platform, post)).equals(shapely.box(3, 0, 6, 4))


def test_a_far_world_is_moved_next_to_the_origin(path):
    scene = load_world(path, thing("crate", box(), "500000 4000000 0.5"))
    assert scene.origin == (499995, 3999995, 0)
    assert extent(scene) == near(4.5, 4.5, 0, 5.5, 5.5, 1)
    assert scene.objects[0].centre == (5, 5)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (thing("tree", MESH, "0 0 50"), "model 'tree' has a <mesh>"),
        (thing("hills", "<heightmap/>"), "model 'hills' has a <heightmap>"),
        (thing("ball", sphere(), "0 0 2.4"), "model 'ball' has a <sphere>"),
        (thing("wedge", TRIANGLE, "0 0 -0.9"), "model 'wedge' has a <polyline>"),
        (thing("wedge", TRIANGLE, "0 0 2.5 3.14 0 0"), "model 'wedge' has a <polyline>"),
        (thing("pill", "<capsule/>", "0 0 2.9"), "model 'pill' has a <capsule>"),
        (thing("ramp", box("4 1 0.02"), "0 0 0 0 0.1 0"), "model 'ramp' has a tilted box"),
        (thing("log", cylinder(), f"0 0 0 {QUARTER} 0 0"), "model 'log' has a tilted cylinder"),
        (thing("slope", PLANE, "0 0 0 0.1 0 0"), "model 'slope' has a tilted plane"),
        (thing("loose", box(), "0 0 9", static="0"), "model 'loose' is not static"),
        (thing("ball", sphere(), static=""), "model 'ball' has a <sphere> and is not static"),
        (model("a", thing("b", sphere())), "model 'a::b' has a <sphere>"),
        (include("model://table", "<name>t1</name>"), "includes 'model://table' as 't1', which is never"),
        (model("a", include("model://sunflower")), "model 'a' includes 'model://sunflower'"),
        (include("https://fuel.gazebosim.org/1.0/me/models/Sun"), "includes '.*/me/models/Sun'"),
        ("<actor name='walker'/>", "'walker' is an actor"),
        (f"<population name='cans'>{CRATE}</population>", "'cans' is a population"),
        (state(f"<insertions>{thing('late', MESH)}</insertions>"), "model 'late' has a <mesh>"),
        (
            "".join(thing(f"t{k}", MESH) for k in range(9)),
            "'t0' has a <mesh>; .*'t4' has a <mesh>; and 4 more",
        ),
    ],
)
def test_anything_else_in_the_way_is_refused_by_name(path, part, message):
    with pytest.raises(InputError, match=rf"yard\.world: .*{message}"):
        load_world(path, CRATE, part)


@pytest.mark.parametrize(
    "part",
    [
        thing("lamp", sphere(), "9 0 2.6"),
        thing("bump", sphere(), "9 0 -0.46"),
        thing("egg", "<ellipsoid><radii>3 3 0.1</radii></ellipsoid>", "9 0 2.2"),
        thing("shade", "<cone/>", "9 0 2.6"),
        thing("sign", TRIANGLE, "9 0 2.1"),
        thing("roof", box("4 4 0.1"), "9 0 3 0.3 0 0"),
        thing("pipe", cylinder(0.1, 9), f"9 0 2.2 {QUARTER} 0 0"),
        thing("sky", PLANE, "0 0 3 3.14159 0 0"),
        thing("paper", box("1 1 0.01"), "9 0 0.005", static="false"),
        thing("cable", cylinder(0.01, 9), f"9 0 0.01 {QUARTER} 0 0"),
    ],
)
def test_what_is_overhead_or_flat_is_not_in_the_way(path, part):
    assert load_world(path, CRATE, part).floor_area_m2() == 80


def test_a_roof_does_not_hide_the_floor_in_a_picture(path):
    canvas = draw_scene(load_world(path, room(), thing("roof", box("7 5 0.1"), "3 2 2.05")), labels=True)
    column, row = canvas.to_pixels((3, 2))[0].astype(int)
    assert tuple(canvas.array()[row, column]) == FLOOR


@pytest.mark.parametrize("seed", range(20))
def test_random_worlds_block_just_where_their_shapes_are(path, seed):
    """Each shape is reached through random frames, and then points are tested in its own frame."""
    random = np.random.default_rng(seed)
    points, height_m = random.uniform(-4, 4, (400, 2)), random.uniform(0.2, 1.8)
    parts, gaps_m = [thing("a", box(), "-6 -6 0"), thing("b", box(), "6 6 0")], np.full(len(points), np.inf)
    for k in range(8):
        is_round, size = random.random() < 0.4, random.uniform(0.1, 1.3, 3)
        face = Rotation.identity() if is_round else Rotation.create_group("O")[int(random.integers(24))]
        turn = Rotation.from_euler("z", random.uniform(0, 7)) * face
        centre = random.uniform((-3, -3, -0.5), (3, 3, 2))
        poses, rotation, position = [], Rotation.identity(), np.zeros(3)
        for angles, step in zip(random.uniform(-3, 3, (3, 3)), random.uniform(-2, 2, (3, 3)), strict=True):
            poses.append(pose(" ".join(map(str, [*step, *angles]))))
            position, rotation = (
                position + rotation.apply(step),
                rotation * Rotation.from_euler("xyz", angles),
            )
        rest = [*rotation.inv().apply(centre - position), *(rotation.inv() * turn).as_quat()]
        last = pose(" ".join(map(str, rest)), "rotation_format='quat_xyzw'")
        shape = cylinder(size[0] / 2, size[2]) if is_round else box(" ".join(map(str, size)))
        parts.append(model(f"m{k}", poses[0], model("inner", poses[1], link(shape, poses[2], last))))

        half_m = abs(turn.apply(size)[2]) / 2
        if centre[2] - half_m < height_m and centre[2] + half_m > STEP_OVER_M:
            local = turn.inv().apply(np.pad(points - centre[:2], ((0, 0), (0, 1))))
            outside = np.linalg.norm(np.maximum(abs(local) - size / 2, 0), axis=1)
            gaps_m = np.minimum(gaps_m, np.linalg.norm(local, axis=1) - size[0] / 2 if is_round else outside)
    scene = load_world(path, *parts)
    assert floor_of(scene).is_valid
    is_free = shapely.contains_xy(shapely.union_all(walkable(scene, 0.2, height_m)), points)
    assert not is_free[gaps_m < 0.2].any()
    assert is_free[gaps_m > 0.23].all()
    build_level(scene, radius_m=0.2, height_m=height_m)


def test_every_barn_world_joins_its_start_and_its_goal(public_data):
    if not (public_data / "barn").is_dir():
        pytest.skip("BARN's worlds are absent; see data/README.md")
    library = open_scenes(public_data / "barn")
    assert len(library) == 50
    for index in range(len(library)):
        scene = library.load(index)
        assert np.unique(scene.walls.heights_m, axis=0).tolist() == [[0, 0.5]]
        field = shapely.union_all(walkable(scene, 0.33, 0.4)) & shapely.box(-4.5, 0, 0, 14)  # not round it
        ends = shapely.MultiPoint([(-2.25, 3), (-2.25, 13)])
        assert any(part.contains(ends) for part in shapely.get_parts(field)), scene.name
    build_level(scene, radius_m=0.33, height_m=0.4)
