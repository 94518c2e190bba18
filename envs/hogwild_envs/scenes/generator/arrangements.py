"""Furniture that belongs together, laid out with its back on y = 0, facing +y, and centred on x = 0."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from hogwild_envs.scenes.generator.catalogue import MODELS

_GAP_M = 0.02


@dataclass(slots=True)
class Piece:
    category: str
    width_m: float
    depth_m: float
    height_m: float
    colour_name: str
    x: float
    y: float
    turns: int = 0  # quarter turns anticlockwise

    def copy_at(self, x: float, y: float, turns: int = 0) -> "Piece":
        return Piece(self.category, self.width_m, self.depth_m, self.height_m, self.colour_name, x, y, turns)


@dataclass(slots=True)
class Arrangement:
    pieces: list[Piece]
    width_m: float
    depth_m: float


def pick(random: Random, category: str) -> Piece:
    (narrow, wide), (shallow, deep), (low, tall), colours, _ = MODELS[category]
    draw = random.random
    width_m, depth_m = narrow + (wide - narrow) * draw(), shallow + (deep - shallow) * draw()
    colour_name = colours[int(draw() * len(colours))]
    return Piece(category, width_m, depth_m, low + (tall - low) * draw(), colour_name, 0.0, depth_m / 2)


def arrange(random: Random, name: str) -> Arrangement:
    """A named set, or else the one piece of that category."""
    if name in _SETS:
        return _SETS[name](random)
    piece = pick(random, name)
    return Arrangement([piece], piece.width_m, piece.depth_m)


def _row(pieces: list[Piece]) -> Arrangement:
    width_m = sum(piece.width_m + _GAP_M for piece in pieces)
    x = -width_m / 2
    for piece in pieces:
        piece.x = x + (piece.width_m + _GAP_M) / 2
        x += piece.width_m + _GAP_M
    return Arrangement(pieces, width_m, max(piece.depth_m for piece in pieces))


def _bed_set(random: Random) -> Arrangement:
    bed, stand = pick(random, "bed"), pick(random, "nightstand")
    return _row([stand, bed, stand.copy_at(0, stand.y)] if bed.width_m > 1.3 else [bed, stand])


def _sofa_set(random: Random) -> Arrangement:
    sofa, table = pick(random, "sofa"), pick(random, "coffee_table")
    table.y += sofa.depth_m + 0.3
    return Arrangement([sofa, table], sofa.width_m, table.y + table.depth_m / 2)


def _desk_set(random: Random) -> Arrangement:
    desk, chair = pick(random, "desk"), pick(random, "chair")
    chair = chair.copy_at(random.uniform(-0.2, 0.2), desk.depth_m + _GAP_M + chair.depth_m / 2, turns=2)
    return Arrangement([desk, chair], desk.width_m, chair.y + chair.depth_m / 2)


def _dining_set(random: Random) -> Arrangement:
    table, chair = pick(random, "dining_table"), pick(random, "chair")
    depth_m = table.depth_m + 2 * (chair.depth_m + _GAP_M)
    table.y = depth_m / 2
    seats = int(table.width_m / 0.62)
    pieces = [table]
    for seat in range(seats):
        x = table.width_m * ((seat + 0.5) / seats - 0.5)
        pieces += [chair.copy_at(x, chair.y), chair.copy_at(x, depth_m - chair.y, turns=2)]
    return Arrangement(pieces, table.width_m, depth_m)


def _kitchen_run(random: Random) -> Arrangement:
    counter, sink = pick(random, "counter"), pick(random, "sink")
    middle = [counter, pick(random, "stove"), counter.copy_at(0, counter.y)]
    return _row([sink, *middle[: random.randint(2, 3)]])


def _laundry_pair(random: Random) -> Arrangement:
    machine = pick(random, "washing_machine")
    return _row([machine, machine.copy_at(0, machine.y)])


_SETS: dict[str, Callable[[Random], Arrangement]] = {
    "bed_set": _bed_set,
    "sofa_set": _sofa_set,
    "desk_set": _desk_set,
    "dining_set": _dining_set,
    "kitchen_run": _kitchen_run,
    "laundry_pair": _laundry_pair,
}
