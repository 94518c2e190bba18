"""The sizes and colours of furniture, and the finishes of rooms."""

from typing import NamedTuple

from hogwild_envs.scenes.scene import Colour, Surface

COLOURS: dict[str, Colour] = {
    "white": (236, 235, 230),
    "grey": (140, 143, 148),
    "black": (42, 42, 46),
    "brown": (128, 88, 56),
    "beige": (214, 192, 156),
    "red": (182, 58, 52),
    "orange": (222, 134, 56),
    "yellow": (226, 196, 78),
    "green": (76, 138, 80),
    "blue": (66, 106, 170),
    "purple": (124, 86, 156),
    "pink": (226, 156, 172),
}
_ANY = tuple(COLOURS)
_WOOD = ("brown", "brown", "beige", "white", "black", "grey")
_APPLIANCE = ("white", "white", "grey", "black")
_CERAMIC = ("white", "white", "white", "beige")
_DEVICE = ("black", "black", "grey")

Range = tuple[float, float]


class Model(NamedTuple):
    width_m: Range
    depth_m: Range
    height_m: Range
    colours: tuple[str, ...]
    carries: tuple[str, ...] = ()  # the small things that may stand on it


MODELS = {
    "armchair": Model((0.7, 0.95), (0.7, 0.9), (0.75, 1.0), _ANY),
    "bathtub": Model((1.4, 1.8), (0.7, 0.8), (0.5, 0.6), _CERAMIC),
    "bed": Model((0.9, 1.9), (1.9, 2.15), (0.45, 0.65), _ANY, ("pillow",)),
    "bench": Model((0.8, 1.4), (0.3, 0.42), (0.42, 0.5), _WOOD),
    "bin": Model((0.25, 0.38), (0.25, 0.38), (0.3, 0.65), _APPLIANCE),
    "bookshelf": Model((0.6, 1.8), (0.28, 0.4), (1.2, 2.1), _WOOD),
    "cabinet": Model((0.6, 1.6), (0.35, 0.5), (0.75, 1.1), _WOOD, ("vase", "lamp", "book", "bowl")),
    "car": Model((1.65, 1.9), (3.7, 4.7), (1.4, 1.7), _ANY),
    "chair": Model((0.42, 0.5), (0.44, 0.52), (0.8, 1.0), (*_WOOD, "red", "blue", "green")),
    "coffee_table": Model((0.7, 1.2), (0.45, 0.65), (0.35, 0.48), _WOOD, ("book", "bowl", "cup", "vase")),
    "counter": Model((0.5, 1.5), (0.6, 0.6), (0.9, 0.9), _WOOD, ("microwave", "kettle", "bowl", "cup")),
    "crate": Model((0.4, 0.8), (0.35, 0.6), (0.3, 0.9), ("brown", "beige", "grey", "blue")),
    "desk": Model((1.0, 1.7), (0.55, 0.8), (0.72, 0.76), _WOOD, ("laptop", "lamp", "book", "cup")),
    "dining_table": Model((1.0, 2.2), (0.75, 1.05), (0.73, 0.77), _WOOD, ("bowl", "vase", "cup")),
    "dresser": Model((0.8, 1.4), (0.42, 0.52), (0.75, 1.2), _WOOD, ("lamp", "vase", "book")),
    "floor_lamp": Model((0.28, 0.4), (0.28, 0.4), (1.4, 1.8), _ANY),
    "fridge": Model((0.6, 0.9), (0.62, 0.72), (1.5, 1.95), _APPLIANCE),
    "nightstand": Model((0.36, 0.5), (0.34, 0.44), (0.45, 0.6), _WOOD, ("lamp", "book", "cup")),
    "plant": Model((0.32, 0.6), (0.32, 0.6), (0.6, 1.7), ("green",)),
    "shelf": Model((0.7, 2.0), (0.3, 0.55), (1.5, 2.1), _WOOD),
    "shower": Model((0.75, 1.1), (0.75, 0.95), (1.9, 2.1), ("white", "grey")),
    "sink": Model((0.5, 0.8), (0.42, 0.55), (0.84, 0.9), ("white", "white", "grey")),
    "sofa": Model((1.5, 2.6), (0.8, 1.0), (0.72, 0.92), _ANY),
    "stove": Model((0.6, 0.75), (0.6, 0.6), (0.9, 0.9), _APPLIANCE),
    "toilet": Model((0.38, 0.44), (0.62, 0.72), (0.7, 0.82), _CERAMIC),
    "tv_stand": Model((1.2, 1.9), (0.36, 0.48), (0.4, 0.6), _WOOD),
    "wardrobe": Model((0.9, 2.2), (0.55, 0.65), (1.85, 2.2), _WOOD),
    "washing_machine": Model((0.6, 0.62), (0.56, 0.64), (0.84, 0.88), _APPLIANCE),
    "workbench": Model((1.2, 2.0), (0.6, 0.75), (0.85, 0.95), _WOOD, ("toolbox", "lamp")),
    # Things that stand on others.
    "book": Model((0.14, 0.22), (0.2, 0.28), (0.03, 0.07), _ANY),
    "bowl": Model((0.16, 0.28), (0.16, 0.28), (0.07, 0.12), _ANY),
    "cup": Model((0.08, 0.1), (0.08, 0.1), (0.08, 0.12), _ANY),
    "kettle": Model((0.16, 0.22), (0.16, 0.22), (0.2, 0.26), _ANY),
    "lamp": Model((0.18, 0.28), (0.18, 0.28), (0.3, 0.55), _ANY),
    "laptop": Model((0.3, 0.38), (0.22, 0.27), (0.2, 0.25), _DEVICE),
    "microwave": Model((0.44, 0.52), (0.32, 0.4), (0.26, 0.3), _APPLIANCE),
    "pillow": Model((0.5, 0.7), (0.34, 0.45), (0.1, 0.16), _ANY),
    "toolbox": Model((0.35, 0.5), (0.18, 0.25), (0.16, 0.25), _ANY),
    "tv": Model((0.8, 1.18), (0.08, 0.16), (0.5, 0.75), _DEVICE),
    "vase": Model((0.1, 0.18), (0.1, 0.18), (0.2, 0.4), _ANY),
}


def _finishes(texture: str, *colours: Colour) -> tuple[Surface, ...]:
    return tuple(Surface(colour=colour, texture=texture) for colour in colours)


_PAINT = _finishes(
    "plain", (238, 235, 226), (226, 216, 196), (204, 216, 224), (206, 218, 200), (230, 208, 198)
)
_WALLPAPER = _finishes("stripes", (216, 204, 176), (186, 198, 214))
_BRICK = _finishes("brick", (168, 104, 82), (214, 210, 202))
_BOARDS = _finishes("wood", (190, 152, 108), (146, 104, 70), (210, 184, 144))
_CARPET = _finishes("carpet", (172, 164, 152), (122, 134, 152), (156, 120, 116))
_TILES = _finishes("tile", (226, 228, 228), (182, 202, 208), (198, 186, 168))
_CONCRETE = _finishes("concrete", (156, 156, 152))

# The choices for the walls and for the floor.
DRY_ROOM_FINISHES = (_PAINT + _PAINT + _WALLPAPER + _BRICK[:1], _BOARDS + _BOARDS + _CARPET)
FINISHES = {
    "bathroom": (_TILES + _PAINT[:2], _TILES),
    "kitchen": (_PAINT + _TILES, _TILES + _BOARDS),
    "laundry": (_PAINT, _TILES + _CONCRETE),
    "garage": (_BRICK + _CONCRETE, _CONCRETE),
}
