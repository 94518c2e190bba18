"""Rebuild the sample scenes and the fixed evaluation episodes in data/."""

import json
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import write_episodes
from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.scenes.pack import write_pack
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.tasks.pointnav import sample_episodes

DATA = Path(__file__).resolve().parents[1] / "data"

SAMPLE_SEED = 1  # so that no sample is a house of the train, val or test split
PACKED_HOUSES = 8
EPISODES_PER_SPLIT = 1000

CELL_M = 0.05
LASER_HEIGHT_M = 0.2
FREE, UNKNOWN, OCCUPIED = 254, 205, 0  # the greys of ROS's map_saver


def fits_houseexpo(house: Scene) -> bool:
    """The format has no holes, and its room boxes follow the axes."""
    x0, y0, x1, y1 = house.doors[0].segment
    return len(house.floor) == 1 and (x0 == x1 or y0 == y1)


def write_plan(path: Path, house: Scene) -> None:
    """HouseExpo's format: one clockwise ring around the free space, and a box for each room."""
    (ring,) = house.floor
    boxes: dict[str, list[list[float]]] = {}
    for room in house.rooms:
        bounds = np.concatenate([room.outline.min(axis=0), room.outline.max(axis=0)])
        boxes.setdefault(room.kind.title(), []).append(bounds.round(2).tolist())
    plan = {
        "id": path.stem,
        "room_num": len(house.rooms),
        "bbox": {"min": ring.min(axis=0).round(2).tolist(), "max": ring.max(axis=0).round(2).tolist()},
        "verts": ring[::-1].round(2).tolist(),
        "room_category": boxes,
    }
    path.write_text(json.dumps(plan) + "\n")


def write_map(path: Path, house: Scene) -> None:
    """A ROS map: what a robot's laser would find, furniture included."""
    furniture = [
        shapely.Polygon(o.footprint()) for o in house.objects if o.bottom_m < LASER_HEIGHT_M < o.top_m
    ]
    free = shapely.Polygon(house.floor[0], house.floor[1:]).difference(shapely.union_all(furniture))
    free = max(shapely.get_parts(free), key=lambda part: part.area)
    x0, y0, x1, y1 = np.round(free.buffer(1.0).bounds)
    x, y = np.meshgrid(np.arange(x0, x1, CELL_M) + CELL_M / 2, np.arange(y0, y1, CELL_M) + CELL_M / 2)
    cells = np.full(x.shape, UNKNOWN, np.uint8)
    cells[shapely.contains_xy(free.buffer(1.5 * CELL_M), x, y)] = OCCUPIED
    cells[shapely.contains_xy(free, x, y)] = FREE
    image = path.with_suffix(".png")
    Image.fromarray(cells[::-1]).save(image, optimize=True)
    path.write_text(
        f"image: {image.name}\nresolution: {CELL_M}\norigin: [{x0}, {y0}, 0.0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )


def main() -> None:
    samples, episodes = DATA / "samples", DATA / "episodes"
    for folder in (samples, episodes):
        folder.mkdir(parents=True, exist_ok=True)

    houses = (generate_house("test", index, seed=SAMPLE_SEED) for index in range(1000))
    write_pack(samples / "houses.h5", (next(houses) for _ in range(PACKED_HOUSES)))
    homes = filter(fits_houseexpo, (house for house in houses if 6 <= len(house.rooms) <= 9))
    write_plan(samples / "plan.json", next(homes))
    write_map(samples / "map.yaml", next(home for home in homes if home.objects))

    for split in ("val", "test"):
        library = open_scenes(None, split=split)
        drawn = sample_episodes(library, EPISODES_PER_SPLIT, seed=0, config=SimConfig())
        write_episodes(episodes / f"pointnav_{split}.json.gz", drawn)


if __name__ == "__main__":
    main()
