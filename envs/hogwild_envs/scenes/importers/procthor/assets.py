"""What a house only names: the sizes of its assets, and the colours of its materials.

Sizes come from ProcTHOR's asset database, or failing that from our own estimates for each category.
Materials are in no file that we read, so their names are the only clues.
"""

import functools
import importlib.util
import logging
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hogwild_envs.categories import category_name
from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, as_number, errors_about, read_json
from hogwild_envs.scenes.generator.furniture import COLOURS
from hogwild_envs.scenes.importers.procthor.records import Record, Vector, each_record, vector, words_of
from hogwild_envs.scenes.scene import Colour, Surface

logger = logging.getLogger("hogwild_envs")

DATABASE_NAME = "asset-database.json"
MAX_DATABASE_BYTES = 256 * MEGABYTE

_FOLDERS_UP = 2
_HASH = re.compile(r"[0-9a-f]{32}")  # Objaverse's ids, which can spell "bed" or "cd" by chance


class TypicalObject(NamedTuple):
    width_m: float
    depth_m: float
    height_m: float
    colour: str


UNKNOWN = TypicalObject(0.3, 0.3, 0.3, "grey")

# These stand on the floor, so the height of their centre gives their true height.
_STANDING = """
    armchair 80 80 85 blue; bathtub 160 75 55 white; bed 150 205 90 white; bench 120 38 45 brown
    bin 30 30 45 grey; bookshelf 90 32 180 brown; cabinet 100 45 90 brown; cart 60 40 85 grey
    chair 50 52 90 brown; clothes_dryer 65 65 90 white; coffee_table 100 55 42 brown
    counter 180 62 92 beige; desk 125 60 76 brown; dining_table 140 85 75 brown; dog_bed 70 60 22 beige
    dresser 110 45 90 brown; floor_lamp 38 38 160 beige; footstool 40 35 30 brown; fridge 78 72 180 white
    garbage_bag 42 42 50 black; laundry_hamper 45 38 60 beige; nightstand 42 40 55 brown
    ottoman 65 55 42 grey; shelf 85 36 160 brown; side_table 55 42 62 brown; sink 70 55 95 white
    sofa 190 88 85 grey; stool 38 38 55 brown; stove 65 62 90 white; toilet 48 78 90 white
    tv_stand 135 45 55 brown; vacuum_cleaner 32 32 110 red; wardrobe 130 58 200 brown
    washing_machine 65 65 90 white
"""
_OTHERS = """
    alarm_clock 16 8 10 black; aluminum_foil 30 5 5 grey; apple 9 9 9 red; baseball_bat 7 7 75 beige
    basket_ball 24 24 24 orange; blinds 100 5 120 white; book 20 26 4 red; boots 25 28 30 brown
    bottle 8 8 28 green; bowl 19 19 8 white; box 38 32 25 brown; bread 13 27 12 brown
    butter_knife 2 20 1 grey; candle 7 7 14 white; cd 12 12 1 grey; cell_phone 7 14 1 black
    cloth 30 25 3 blue; coffee_machine 25 32 33 black; credit_card 9 5 1 blue; cup 9 9 12 white
    desktop 20 42 42 black; dish_sponge 7 11 3 yellow; dumbbell 30 12 12 black; egg 5 5 6 white
    faucet 15 18 18 grey; fork 3 19 2 grey; hand_towel 20 5 35 white; hand_towel_holder 18 7 18 grey
    kettle 20 20 22 grey; key_chain 6 10 1 grey; knife 3 30 2 grey; ladle 9 30 7 grey; lamp 24 24 45 beige
    laptop 34 28 23 grey; lettuce 17 17 16 green; light_switch 8 2 12 white; microwave 52 38 30 grey
    mug 12 9 10 white; newspaper 28 20 2 grey; painting 70 3 70 orange; pan 27 44 6 black
    paper_towel_roll 12 12 26 white; pen 1 14 1 blue; pencil 1 17 1 yellow; pepper_shaker 5 5 10 black
    pillow 55 35 14 white; plant 40 40 65 green; plate 23 23 2 white; plunger 14 14 52 red
    pot 26 34 15 grey; potato 7 10 6 brown; remote_control 5 19 2 black; room_decor 30 30 90 beige
    safe 40 40 45 black; salt_shaker 5 5 10 white; scrub_brush 9 9 38 white; shower_curtain 150 8 190 white
    shower_head 15 25 20 grey; soap_bar 9 6 3 pink; soap_bottle 8 7 19 green; spatula 8 31 4 black
    spoon 4 18 2 grey; spray_bottle 8 11 26 blue; statue 15 13 28 grey; table_top_decor 20 20 25 beige
    teddy_bear 30 25 35 brown; tennis_racket 27 4 68 black; tissue_box 22 12 10 blue; toaster 27 18 19 grey
    toilet_paper 11 11 10 white; toilet_paper_hanger 16 9 6 grey; tomato 8 8 7 red; towel 45 8 65 white
    towel_holder 60 8 5 grey; tv 105 15 68 black; vase 15 15 28 blue; watch 4 12 2 grey
    watering_can 16 38 27 green; wine_bottle 8 8 31 green
"""


def _parse(table: str) -> dict[str, TypicalObject]:
    """Each entry is a category, its width, depth and height in centimetres, and a colour."""
    entries = (entry.split() for entry in table.strip().replace("\n", ";").split(";"))
    return {
        name: TypicalObject(int(width) / 100, int(depth) / 100, int(height) / 100, colour)
        for name, width, depth, height, colour in entries
    }


TYPICAL = _parse(_STANDING) | _parse(_OTHERS)
STANDING = frozenset(_parse(_STANDING))


class Asset(NamedTuple):
    category: str
    size_m: Vector | None = None  # width, depth and height
    colour_name: str = ""


class AssetDatabase:
    """The assets of the houses in one folder."""

    def __init__(self, database: Path | None, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._known = _read_database(database, database.stat().st_mtime_ns) if database else {}

    def find(self, record: Record) -> Asset:
        asset_id = str(record.get("assetId"))
        if asset := self._known.get(asset_id):
            return asset
        _warn_of_estimates(self._database, self._folder)
        # Newer houses begin an object's id with its type, and Holodeck's with a description.
        own_name = re.split(r"[|(]", str(record.get("id")))[0]  # the rest says where it is
        names = (str(record.get("objectType")), own_name, *_shortenings(_HASH.sub("", asset_id)))
        return Asset(next((kind for kind in map(category_name, names) if kind in TYPICAL), "other"))


def assets_for(house: Path, given: Path | None) -> AssetDatabase:
    folder = house.absolute().parent
    given = given and given.expanduser()
    if given is not None and not given.is_file():
        raise InputError(f"there is no asset database at {given}. Point --assets at {DATABASE_NAME}.")
    return AssetDatabase(given or next(filter(os.path.isfile, _likely_places(folder)), None), folder)


def _likely_places(folder: Path) -> Iterator[Path]:
    folders = [folder, *folder.parents[:_FOLDERS_UP]]
    with suppress(ImportError, ValueError):
        if package := importlib.util.find_spec("procthor"):  # finds it without running it
            folders += map(Path, package.submodule_search_locations or ())
    for place in folders:
        for below in ("", "databases", "procthor/databases"):
            yield place / below / DATABASE_NAME
            yield place / below / f"{DATABASE_NAME}.gz"


@functools.lru_cache(2)
def _read_database(path: Path, modified_ns: int) -> dict[str, Asset]:
    document = read_json(path, what="asset database", max_bytes=MAX_DATABASE_BYTES)
    with errors_about(path):
        if not isinstance(document, dict):
            raise InputError(f"expected a list of assets for each type, as in ProcTHOR's {DATABASE_NAME}.")
        return dict(
            entry
            for kind in document
            for entry in each_record(document, kind, functools.partial(_entry, kind))
        )


def _entry(kind: str, record: Record) -> tuple[str, Asset]:
    width_m, depth_m, height_m = map(abs, vector(record.get("boundingBox"), "boundingBox"))
    # Only where all the materials agree: which of several covers most of it is not recorded.
    materials = record.get("materials") if isinstance(record.get("materials"), list) else None
    colours = {colour_in_name(str(pair[-1])) for pair in materials or () if isinstance(pair, list) and pair}
    colour_name = colours.pop() if len(colours) == 1 else ""
    return str(record.get("assetId")), Asset(category_name(kind), (width_m, depth_m, height_m), colour_name)


def _shortenings(asset_id: str) -> list[str]:
    """An asset's id may end in the name of its model, as "RoboTHOR_side_table_strind" does."""
    words = words_of(asset_id)[:12]
    return [" ".join(words[:count]) for count in range(len(words), 0, -1)]


@functools.cache  # once is enough for ten thousand houses
def _warn_of_estimates(database: Path | None, folder: Path) -> None:
    if database:
        logger.warning(
            "Some objects in %s are not in %s, and get typical sizes for their kind.", folder, database
        )
    else:
        logger.warning(
            "There is no %s in or near %s, so objects get typical sizes for their kind. "
            "For their true sizes, copy it there from ProcTHOR's procthor/databases.",
            DATABASE_NAME,
            folder,
        )


GLASS = Surface(colour=(196, 222, 240))
DOOR = Surface(colour=(132, 92, 60), texture="wood")

_COLOUR_WORDS = {name: name for name in COLOURS} | {
    "gray": "grey",
    "maroon": "red",
    "cream": "beige",
    "tan": "beige",
    "eggshell": "beige",
    "wicker": "beige",
}
_TEXTURES = {
    "brick": "brick",
    "tiles": "tile",
    "porcelain": "tile",
    "marble": "tile",
    "granite": "tile",
    "concrete": "concrete",
    "carpet": "carpet",
    "wood": "wood",
    "cabinet": "wood",
}
_WOODS = {"beige": (206, 176, 132), "brown": (140, 100, 66), "red": (140, 76, 56), "orange": (186, 124, 70)}
_UNTINTED = {"wall": (226, 223, 214), "floor": (168, 160, 148)}


class Palette:
    """Numbers the surfaces of one house."""

    def __init__(self) -> None:
        self._numbers: dict[Surface, int] = {}

    def number(self, surface: Surface) -> int:
        return self._numbers.setdefault(surface, len(self._numbers))

    def wall(self, record: Record) -> int:
        return self.number(_surface(record, "material", "wall"))

    def floor(self, record: Record) -> int:
        return self.number(_surface(record, "floorMaterial", "floor"))

    def surfaces(self) -> tuple[Surface, ...]:
        return tuple(self._numbers)


def stated_colour(record: Record, material_key: str = "material") -> Colour | None:
    """Older houses keep it beside the material, and newer ones inside it."""
    for holder in (record.get(material_key), record):
        if isinstance(holder, dict) and isinstance(colour := holder.get("color"), dict):
            shares = (as_number(colour.get(channel), f"{channel} of color") for channel in "rgb")
            red, green, blue = (round(255 * min(max(share, 0), 1)) for share in shares)
            return red, green, blue
    return None


def nearest_colour_name(colour: Colour) -> str:
    return min(COLOURS, key=lambda name: math.dist(COLOURS[name], colour))


@functools.lru_cache(4096)
def colour_in_name(material: str) -> str:
    """The name of the colour that a material's name gives away, or ""."""
    words = words_of(material)
    for word in words:
        if word in _COLOUR_WORDS:
            return _COLOUR_WORDS[word]
    if any(word.endswith("wood") for word in words) and "robo" not in words:  # RoboTHOR's is often painted
        return "beige" if {"light", "pale"} & set(words) else "brown"
    return ""


def _surface(record: Record, material_key: str, part: str) -> Surface:
    material = record.get(material_key)
    name = str(material.get("name") if isinstance(material, dict) else material)
    texture = next((texture for clue, texture in _TEXTURES.items() if clue in name.lower()), "plain")
    tints = COLOURS | _WOODS if texture == "wood" else COLOURS
    colour = stated_colour(record, material_key) or tints.get(colour_in_name(name), _UNTINTED[part])
    return Surface(colour=colour, texture=texture)
