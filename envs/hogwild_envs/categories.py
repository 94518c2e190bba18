"""The numbers of the categories and instances in semantic images.

Trained policies depend on the numbers, so the vocabulary only ever grows at its end.
"""

import functools
import re

_STRUCTURE = "nothing wall floor ceiling other"
_GENERATED = """
    armchair bathtub bed bench bin bookshelf cabinet car chair coffee_table counter crate desk dining_table
    dresser floor_lamp fridge nightstand plant shelf shower sink sofa stove toilet tv_stand wardrobe
    washing_machine workbench book bowl cup kettle lamp laptop microwave pillow toolbox tv vase
"""
_PROCTHOR = """
    alarm_clock aluminum_foil apple baseball_bat basket_ball blinds boots bottle box bread butter_knife cd
    candle cart cell_phone cloth clothes_dryer coffee_machine credit_card desktop dish_sponge dog_bed
    doorframe door dumbbell egg faucet footstool fork garbage_bag hand_towel hand_towel_holder key_chain
    knife ladle laundry_hamper lettuce light_switch mug newspaper ottoman painting pan paper_towel_roll pen
    pencil pepper_shaker plate plunger pot potato remote_control room_decor safe salt_shaker scrub_brush
    shower_curtain shower_head side_table soap_bar soap_bottle spatula spoon spray_bottle statue stool
    table_top_decor teddy_bear tennis_racket tissue_box toaster toilet_paper toilet_paper_hanger tomato towel
    towel_holder vacuum_cleaner watch watering_can window wine_bottle
"""
CATEGORIES = tuple(f"{_STRUCTURE} {_GENERATED} {_PROCTHOR}".split())
NOTHING, WALL, FLOOR, CEILING, OTHER = range(5)

# Nothing, the walls, the floor and the ceiling are one instance each, numbered as their categories are.
# Object i of a scene is instance FIRST_OBJECT + i.
FIRST_OBJECT = 4

# What ProcTHOR, HM3D and Matterport3D call the same things.
_ALIASES = {
    "chest_of_drawers": "dresser",
    "couch": "sofa",
    "counter_top": "counter",
    "cushion": "pillow",
    "desk_lamp": "lamp",
    "doorway": "door",
    "garbage_can": "bin",
    "house_plant": "plant",
    "picture": "painting",
    "potted_plant": "plant",
    "refrigerator": "fridge",
    "shelving_unit": "shelf",
    "table": "dining_table",
    "television": "tv",
    "tv_monitor": "tv",
}
_IDS = {name: number for number, name in enumerate(CATEGORIES)}
_BY_LETTERS = {
    spelling.replace("_", ""): name for spelling, name in ({name: name for name in _IDS} | _ALIASES).items()
}


@functools.lru_cache(4096)
def category_name(name: str) -> str:
    """Our name for a category however it is spelt: "HousePlant" is "plant". Others become snake case."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return _BY_LETTERS.get("".join(words), "_".join(words))


def category_id(name: str) -> int:
    """OTHER for a name outside the vocabulary."""
    return _IDS.get(category_name(name), OTHER)
