import numpy as np
import pytest
from PIL import Image

from hogwild_envs.scenes.drawing import FLOOR, PAPER, ROOM_TINTS, WALL, Canvas, draw_contact_sheet, draw_scene
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.scene import Room, Scene, SceneObject, Walls


def rectangle(x0, y0, x1, y1):
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], dtype=float)


def flat():
    """8 x 6 m with a hole; its kitchen is the left half, hole included."""
    rings = rectangle(0, 0, 8, 6), rectangle(1, 1, 3, 3)
    segments = np.concatenate([np.hstack([ring, np.roll(ring, -1, axis=0)]) for ring in rings])
    walls = Walls(segments=segments, heights_m=np.tile([0, 2.5], (8, 1)), surfaces=np.full(8, -1, np.int32))
    box = SceneObject(
        category="crate", centre=(6, 5), size_m=(1, 1), yaw_rad=0, bottom_m=0, top_m=1, colour=(200, 10, 10)
    )
    kitchen = Room(kind="kitchen", outline=rectangle(0, 0, 4, 6))
    return Scene(name="flat", floor=rings, walls=walls, rooms=(kitchen,), objects=(box,))


def colour_at(canvas, point):
    column, row = canvas.to_pixels(point)[0].astype(int)
    return tuple(canvas.array()[row, column])


def blank():
    return Canvas(Image.new("RGB", (100, 100), PAPER), centre=(0, 0), pixels_per_m=10)


def ink(canvas):
    return 1 - canvas.array()[..., 0] / 255


def test_each_part_of_a_scene_has_its_colour():
    canvas = draw_scene(flat(), pixels=400)
    assert canvas.array().shape == (400, 400, 3) and canvas.array().dtype == np.uint8
    assert colour_at(canvas, (2, 5)) == ROOM_TINTS["kitchen"]
    assert colour_at(canvas, (6, 2)) == FLOOR
    assert colour_at(canvas, (6, 5)) == (200, 10, 10)
    assert colour_at(canvas, (8.06, 3)) == WALL
    assert colour_at(canvas, (2, 2)) == colour_at(canvas, (4, 6.5)) == PAPER


@pytest.mark.parametrize(
    ("draw", "area_px"),
    [
        (lambda canvas: canvas.disc((2, 1), 1.5, "black"), np.pi * 15**2),
        (lambda canvas: canvas.polygon(rectangle(1, -1, 3, 3), (0, 0, 0)), 20 * 40),
        (lambda canvas: canvas.polygon(rectangle(1, -1, 3, 3), (0, 0, 0, 51)), 20 * 40 / 5),
        (lambda canvas: canvas.line([(0, -0.5), (4, 2.5)], (0, 0, 0), 4), 50 * 4 + np.pi * 2**2),
    ],
)
def test_shapes_have_the_right_area_and_place_with_y_up(draw, area_px):
    canvas = blank()
    draw(canvas)
    weights = ink(canvas)
    rows, columns = np.indices(weights.shape) + 0.5
    assert weights.sum() == pytest.approx(area_px, rel=0.06)
    assert np.average(columns, weights=weights) == pytest.approx(70, abs=0.4)
    assert np.average(rows, weights=weights) == pytest.approx(40, abs=0.4)
    assert len(np.unique(weights)) > 2  # antialiased


def test_drawing_on_a_copy_leaves_the_original():
    canvas = blank()
    copy = canvas.copy()
    copy.text((0, 0), "goal")
    assert ink(copy)[40:60, 30:70].sum() == ink(copy).sum() > 0
    assert ink(canvas).sum() == 0


def test_empty_and_distant_shapes_draw_nothing():
    canvas = blank()
    canvas.line([], "black")
    canvas.polygon([], "black")
    for far in (-1e4, 1e4):
        canvas.disc((far, far), 1, "black")
        canvas.polygon(rectangle(0, 0, 1, 1) + far, "black")
    assert ink(canvas).sum() == 0


def test_labels_are_optional():
    plain, labelled = (draw_scene(flat(), labels=labels).array() for labels in (False, True))
    assert (plain != labelled).any()


def test_a_contact_sheet_is_a_grid_of_scenes():
    houses = [generate_house("val", index) for index in range(5)]
    sheet = np.array(draw_contact_sheet(houses, pixels=100))
    assert sheet.shape == (200, 300, 3)
    assert np.array_equal(sheet[100:, 100:200], draw_scene(houses[4], pixels=100).array())
