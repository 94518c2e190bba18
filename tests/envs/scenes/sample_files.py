"""Helpers for the tests of the readers."""

from pathlib import Path

import numpy as np
import shapely
from hypothesis import strategies as st
from PIL import Image

from hogwild_envs.scenes.importers import import_scenes
from hogwild_envs.sim.level import blockers, free_space

DATA = Path(__file__).resolve().parents[3] / "data"
FREE, UNKNOWN, WALL = 254, 205, 0
CELL_M = 0.05

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def load(path):
    (scene,) = import_scenes(path)
    return scene


def floor_of(scene):
    """The floor by the Scene's even-odd rule, after checking that its rings are valid and do not cross."""
    polygons = [shapely.Polygon(ring) for ring in scene.floor]
    assert all(polygon.is_valid for polygon in polygons)
    assert shapely.STRtree(polygons).query(polygons, predicate="overlaps").size == 0
    return shapely.build_area(shapely.MultiLineString([polygon.exterior for polygon in polygons]))


def islands(floor, radius_m):
    """The parts of over 1 m² in which a disc can move."""
    return [part for part in shapely.get_parts(floor.buffer(-radius_m)) if part.area > 1]


def walkable(scene, radius_m, height_m):
    """The separate parts of the space for a body's centre, the largest first."""
    space = free_space(scene.floor, *blockers(scene, height_m), radius_m)
    return sorted(shapely.get_parts(space), key=lambda part: -part.area)


def two_rooms(outside=UNKNOWN):
    """7 x 5 m of picture. The floor spans x = 1 to 6 and y = 0.5 to 3.5, with a one-cell wall at x = 3
    and a door in it from y = 2.5 to 3.1."""
    pixels = np.full((100, 140), outside, dtype=np.uint8)
    pixels[29:91, 19:121] = WALL
    pixels[30:90, 20:120] = FREE
    pixels[30:90, 60] = WALL
    pixels[38:50, 60] = FREE
    return pixels


def map_yaml(**changes):
    settings = {
        "image": "map.pgm",
        "resolution": CELL_M,
        "origin": "[0.0, 0.0, 0.0]",
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    return "".join(f"{key}: {value}\n" for key, value in (settings | changes).items() if value is not None)


def save_map(folder, pixels, image="map.pgm", **changes):
    """`pixels` is an array, a Pillow image or the bytes of a file."""
    if isinstance(pixels, bytes):
        (folder / image).write_bytes(pixels)
    else:
        (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(folder / image)
    path = folder / "map.yaml"
    path.write_text(map_yaml(image=image, **changes))
    return path


@st.composite
def damaged(draw, content):
    """`content` with a few bytes replaced, inserted or cut, most often near the start."""
    result = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, 64) | st.integers(0, len(content)))
        result[start : start + draw(st.integers(0, 3))] = draw(st.binary(max_size=3))
    return bytes(result)
