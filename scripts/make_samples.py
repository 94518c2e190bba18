"""Rebuild the sample scenes and the fixed evaluation episodes in data/."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import trimesh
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


def unity(x: float, height_m: float, z: float) -> dict[str, float]:
    return {"x": x, "y": height_m, "z": z}


def procthor_house() -> dict[str, Any]:
    """A bedroom, with a door to a living room, which is open to a kitchen."""
    boxes = {"Bedroom": (0, 0, 4, 6), "LivingRoom": (4, 0, 9, 3), "Kitchen": (4, 3, 9, 6)}
    rooms, walls = [], []
    for kind, (x0, z0, x1, z1) in boxes.items():
        ring = [(x0, z0), (x0, z1), *([(x1, z1), (x1, 3)] if kind == "Bedroom" else [(x1, z1)]), (x1, z0)]
        floor = [unity(x, 0, z) for x, z in ring]
        rooms.append(
            {"id": kind, "roomType": kind, "floorPolygon": floor, "floorMaterial": {"name": "LightWood"}}
        )
        for side, ends in enumerate(itertools.pairwise([*ring, ring[0]])):
            polygon = [unity(x, height_m, z) for height_m in (0, 2.6) for x, z in ends]
            wall = {
                "id": f"{kind}|{side}",
                "roomId": kind,
                "polygon": polygon,
                "material": {"name": "RedDrywall"},
            }
            walls.append(wall | {"empty": True} if ends[0][1] == ends[1][1] == 3 else wall)

    def hole(wall: str, first_m: float, last_m: float, bottom_m: float = 0) -> dict[str, Any]:
        return {"wall0": wall, "holePolygon": [unity(first_m, bottom_m, 0), unity(last_m, 2.1, 0)]}

    def thing(asset: str, x: float, y: float, z: float, yaw_deg: float, *children: object) -> dict[str, Any]:
        place = {"position": unity(x, y, z), "rotation": unity(0, yaw_deg, 0)}
        return {"id": f"{x}|{z}", "assetId": asset, **place, "children": children}

    return {
        "rooms": rooms,
        "walls": walls,
        "doors": [hole("Bedroom|3", 0.5, 1.5), hole("LivingRoom|2", 1, 2)],
        "windows": [hole("Bedroom|1", 1, 2.5, bottom_m=1)],
        "objects": [
            thing("Bed_1", 1.05, 0.45, 4, 90, thing("pillow_1", 0.4, 0.6, 4, 90)),
            thing("Sofa_1", 6.5, 0.4, 0.5, 0),
            thing("Chair_1", 5.2, 0.45, 5, 30),
            thing("Countertop_L_8x6", 7.7, 0.45, 5, 90, thing("Mug_1", 8, 0.95, 4.1, 0)),
        ],
    }


def asset_database() -> dict[str, Any]:
    sizes_m = {
        ("Bed", "Bed_1"): (1.4, 0.9, 2.0),
        ("Pillow", "pillow_1"): (0.6, 0.15, 0.4),
        ("Sofa", "Sofa_1"): (2.0, 0.8, 0.9),
        ("Chair", "Chair_1"): (0.45, 0.9, 0.5),
        ("CounterTop", "Countertop_L_8x6"): (1.9, 0.9, 2.5),
        ("Mug", "Mug_1"): (0.1, 0.1, 0.1),
    }
    return {kind: [{"assetId": name, "boundingBox": unity(*size)}] for (kind, name), size in sizes_m.items()}


def write_two_storeys(path: Path) -> None:
    """8 x 6 m with z up, and floors at -1 and 2 m. Stairs run up along the south wall."""
    solids: list[tuple[float, ...]] = [
        (0, 0, -1.2, 8, 6, -1),
        (0, 1, 1.8, 8, 6, 2),
        (4.5, 0, 1.8, 8, 1, 2),
        (0, 0, 4.6, 8, 6, 4.8),
    ]
    solids += [(x, 0, -1, x + 0.1, 6, 4.6) for x in (-0.1, 8)] + [
        (0, y, -1, 8, y + 0.1, 4.6) for y in (-0.1, 6)
    ]
    solids += [(0.5 + k / 4, 0, -1, 0.75 + k / 4, 1, -1 + (k + 1) * 3 / 16) for k in range(16)]
    # Below, a wall with a door from y = 4 to 5, and a bed. Above, a table on one leg.
    solids += [
        (5, 0, -1, 5.1, 4, 1.8),
        (5, 5, -1, 5.1, 6, 1.8),
        (5, 4, 1.1, 5.1, 5, 1.8),
        (6, 0, -1, 8, 2.2, -0.5),
    ]
    solids += [(3, 3, 2.7, 5, 4, 2.75), (3.9, 3.4, 2, 4.1, 3.6, 2.7)]
    trimesh.util.concatenate([trimesh.creation.box(bounds=[box[:3], box[3:]]) for box in solids]).export(path)


def main() -> None:
    samples, procthor, meshes, episodes = (
        DATA / name for name in ("samples", "procthor", "meshes", "episodes")
    )
    for folder in (samples, procthor, meshes, episodes):
        folder.mkdir(parents=True, exist_ok=True)

    houses = (generate_house("test", index, seed=SAMPLE_SEED) for index in range(1000))
    write_pack(samples / "houses.h5", (next(houses) for _ in range(PACKED_HOUSES)))
    homes = filter(fits_houseexpo, (house for house in houses if 6 <= len(house.rooms) <= 9))
    write_plan(samples / "plan.json", next(homes))
    write_map(samples / "map.yaml", next(home for home in homes if home.objects))
    (procthor / "house.json").write_text(json.dumps(procthor_house()) + "\n")
    (procthor / "asset-database.json").write_text(json.dumps(asset_database()) + "\n")
    write_two_storeys(meshes / "two_storeys.ply")

    for split in ("val", "test"):
        library = open_scenes(None, split=split)
        drawn = sample_episodes(library, EPISODES_PER_SPLIT, seed=0, config=SimConfig())
        write_episodes(episodes / f"pointnav_{split}.json.gz", drawn)


if __name__ == "__main__":
    main()
