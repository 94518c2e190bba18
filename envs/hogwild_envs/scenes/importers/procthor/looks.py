"""Colours and textures. A house names its materials without holding them, so names are the clues."""

import functools
import math

from hogwild_envs.reading import as_number
from hogwild_envs.scenes.generator.catalogue import COLOURS
from hogwild_envs.scenes.importers.procthor.fields import Record, words_of
from hogwild_envs.scenes.scene import Colour, Surface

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
