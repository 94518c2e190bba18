"""Our own estimates of everyday things, for houses that come without their asset database."""

from typing import NamedTuple


class Typical(NamedTuple):
    width_m: float
    depth_m: float
    height_m: float
    colour: str


UNKNOWN = Typical(0.3, 0.3, 0.3, "grey")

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


def _parse(table: str) -> dict[str, Typical]:
    """Each entry is a category, its width, depth and height in centimetres, and a colour."""
    entries = (entry.split() for entry in table.strip().replace("\n", ";").split(";"))
    return {
        name: Typical(int(width) / 100, int(depth) / 100, int(height) / 100, colour)
        for name, width, depth, height, colour in entries
    }


TYPICAL = _parse(_STANDING) | _parse(_OTHERS)
STANDING = frozenset(_parse(_STANDING))
