"""An ordinary generated house as a draft, with some of its furniture as a map or a scan would show it."""

from dataclasses import replace
from random import Random

from hogwild_envs.scenes.generator.untidy.draft import Draft, Piece
from hogwild_envs.scenes.generator.untidy.shapes import Spot, blob, on_legs, rectangle
from hogwild_envs.scenes.scene import NO_INDEX, Scene, SceneObject

_ON_LEGS = ("chair", "dining_table", "desk", "coffee_table", "bench", "workbench")
_MOST_ON_LEGS = 9


def draft_home(
    random: Random, house: Scene, *, legs_chance: float, blob_chance: float, keeps_objects: bool
) -> Draft:
    """The chance of legs is for each room, so that a table and its chairs go together."""
    draft = Draft(
        rings=list(house.floor),
        rooms=list(house.rooms),
        doors=[replace(door, height_m=house.ceiling_m) for door in house.doors],
        surfaces=house.surfaces,
        ceiling_m=house.ceiling_m,
    )
    has_legs = [random.random() < legs_chance for _ in house.rooms]
    legged = 0
    kept = {NO_INDEX: NO_INDEX}  # each object's new number
    for number, item in enumerate(house.objects):
        spot = Spot(*item.centre, item.yaw_rad)
        if item.support != NO_INDEX:
            if item.support in kept:
                draft.objects.append(replace(item, support=kept[item.support]))
        elif item.category in _ON_LEGS and has_legs[item.room] and legged < _MOST_ON_LEGS:
            legged += 1
            draft.placed.append(on_legs(random, spot, *item.size_m))
        elif random.random() < blob_chance:
            draft.placed.append(Piece.solid(blob(random, spot, *item.size_m)))
        elif keeps_objects:
            kept[number] = len(draft.objects)
            draft.objects.append(item)
        else:
            draft.placed.append(footprint_of(item))
    return draft


def footprint_of(item: SceneObject) -> Piece:
    return Piece.solid(rectangle(Spot(*item.centre, item.yaw_rad), *item.size_m))
