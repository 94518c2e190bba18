"""The numbers of the categories and instances in semantic images, and the names that lead to them.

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
# Each line is a category, and kinds of it. A compound is here only if its last noun would mislead.
_KINDS = """
    bed: bed_base bedframe bedpost cot cradle crib daybed hammock headboard mattress
    bathtub: bath tub
    bin: dustbin toy_bin trash_can waste_basket
    blinds: blind
    book: cookbook notebook textbook
    bookshelf: bookcase
    boots: boot
    box: toy_box
    cabinet: credenza cupboard sideboard toy_cabinet
    cell_phone: mobile_phone smartphone
    chair: beanbag chaise deckchair highchair recliner rocker
    coffee_machine: coffee_maker espresso_machine
    counter: kitchen_island worktop
    desktop: desktop_computer desktop_pc
    desk: dressing_table vanity_table writing_table
    dog_bed: cat_bed pet_bed
    dresser: chest_of_drawer drawers
    faucet: tap
    floor_lamp: standing_lamp
    footstool: footrest
    laptop: laptop_computer notebook_computer
    microwave: microwave_oven
    laundry_hamper: hamper laundry_basket
    nightstand: bedside_cabinet bedside_table night_table
    ottoman: pouf pouffe
    painting: artwork photo photograph portrait poster
    paper_towel_roll: paper_towel
    plant: bonsai cactus cacti fern ficus flower grass orchid palm succulent tree vegetation
    remote_control: remote
    shelf: shelving toy_shelf
    side_table: accent_table console_table end_table flower_stand lamp_table plant_stand sofa_table
    sink: basin washbasin
    sofa: chaise_longue chaise_lounge futon loveseat sectional settee
    statue: figurine sculpture
    stool: barstool
    stove: cooker oven
    tennis_racket: racquet
    toaster: toaster_oven
    toilet: bidet toilet_bowl toilet_seat toilet_tank
    toilet_paper_hanger: toilet_paper_holder
    towel_holder: towel_bar towel_rack towel_rail
    tv: computer_screen flat_screen monitor television_screen tv_screen
    tv_stand: entertainment_center media_console television_console television_stand
    tv_stand: tv_bench tv_console tv_table tv_unit
    vase: flower_pot plant_pot
    other: baby_monitor cat_tree christmas_tree coat_tree flower_bed hall_tree jewelry_tree mug_tree shoe_tree
    other: billiard_table foosball_table ping_pong_table pool_table tennis_table rice_cooker slow_cooker
    other: bread_bin tanning_bed dutch_oven garden_bed heart_monitor rate_monitor studio_monitor
"""
# Words that leave it to the rest of the name: "stack of chairs", "bed frame", "sofa small".
_NOT_HEAD = re.compile(
    r"(bunch|collection|frame|group|pair|pile|roll|row|set|stack)(e?s)?|big|large|small|tall|short"
    r"|left|right|upper|lower|inside|outside|old|new|copy|black|blue|brown|gr[ae]y|green|red|white|yellow"
    r"|."  # a lone letter is numbering
)
# The rest of the name says where the thing is or what it holds.
_PREPOSITION = re.compile(
    r" (?:above|at|behind|below|beside|by|for|from|in|near|next|on|over|under|with|without) "
)
# Here a preposition only describes the noun that follows: "built-in wardrobe", "end of bed bench".
_IDIOM = re.compile(
    r"\b((built|drop|plug|slide|walk) in|(clip|sit|step|stick) on|all in one|side by side|(end|foot) of bed) "
)
_LIKENESSES = ("doll", "dollhouse", "toy")  # a "toy car" is no car
_LONGEST_COMPOUND = 3  # words

_IDS = {name: number for number, name in enumerate(CATEGORIES)}
# Both are keyed by letters alone, since "book case" and "bookcase" are one name.
_SPELLINGS = {
    word.replace("_", ""): name for word, name in ({name: name for name in _IDS} | _ALIASES).items()
}
_NOUNS = _SPELLINGS | {
    kind.replace("_", ""): name
    for name, kinds in re.findall(r"(\w+): (.+)", _KINDS)
    for kind in kinds.split()
}
_PLURALS = (("s$", ""), ("(?<=[hosx])es$", ""), ("ves$", "f"), ("ves$", "fe"))


def standard_spelling(name: str) -> str:
    """Our name for a category however it is spelt: "HousePlant" is "plant". Others become snake case."""
    words = re.findall(r"[^\W_]+", _spaced(name))
    return _SPELLINGS.get("".join(words), "_".join(words))


@functools.lru_cache(4096)
def category_name(name: str) -> str:
    """The category of an object's name, by its head noun: "table books" and "pile of books" are "book".

    A name whose head noun we do not know, such as "toilet brush", becomes snake case.
    """
    # HM3D writes "/w" for "with", and any other slash between alternatives.
    text = re.sub(r"/w\b|\bw/", " with ", re.sub(r"\([^()]*\)", " ", _spaced(name)))
    heads = map(_head_of, text.split("/"))
    return next(filter(None, heads), None) or standard_spelling(name)


def category_id(name: str) -> int:
    """OTHER for a name outside the vocabulary."""
    return _IDS.get(category_name(name), OTHER)


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name).lower()


def _head_of(text: str) -> str | None:
    phrase = _IDIOM.sub("", " ".join(re.findall(r"[^\W\d_]+", text)))
    turned = re.search(r"\b(\w+) (?:of|for) (\w+?)s?$", phrase)  # "bed for pets" is "pet bed"
    if turned and (category := _NOUNS.get(turned[2] + turned[1])):
        return category
    for part in re.split(r"(?<!chest) of ", _PREPOSITION.split(phrase)[0]):
        words = part.split()
        while words:
            if category := _last_noun(words):
                return category
            if not _NOT_HEAD.fullmatch(words.pop()):
                return None
    return None


def _last_noun(words: list[str]) -> str | None:
    """The category of the longest compound that the words end in."""
    for first in range(max(len(words) - _LONGEST_COMPOUND, 0), len(words)):
        noun = "".join(words[first:])
        for spelling in (noun, *(re.sub(plural, singular, noun) for plural, singular in _PLURALS)):
            if spelling in _NOUNS:
                return "other" if first and words[first - 1] in _LIKENESSES else _NOUNS[spelling]
    return None
