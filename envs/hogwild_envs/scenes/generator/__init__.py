"""Seeded scenes in named splits: tidy homes, untidy buildings, fields of posts, and mixes of those."""

from random import Random

from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.scenes.generator.house import build_house
from hogwild_envs.scenes.generator.posts import build_post_field
from hogwild_envs.scenes.generator.untidy import build_untidy_house
from hogwild_envs.scenes.scene import Scene

# By a split's prefix, the chances of an untidy building and of a field of posts. The rest are tidy homes.
_KINDS = {"": (0, 0), "untidy-": (1, 0), "mixed-": (0.5, 0), "posts-": (0, 1), "robot-": (0.45, 0.35)}
_SIZES = {"train": 1_000_000, "val": 200, "test": 200}
SPLIT_SIZES = {kind + split: size for kind in _KINDS for split, size in _SIZES.items()}
MAX_ROOMS = 12


def check_split(split: str) -> None:
    if split not in SPLIT_SIZES:
        raise InputError(f"There is no split called {split!r}. {suggest(split, SPLIT_SIZES)}")


def house_name(split: str, index: int) -> str:
    return f"{split}-{index:06d}"


def generate_house(
    split: str, index: int, *, seed: int = 0, min_rooms: int = 1, max_rooms: int = MAX_ROOMS
) -> Scene:
    """House `index` of a split. Corridors count as rooms, and the limits on rooms apply only to homes.

    The name seeds the house, so settings other than the defaults are written into it: one name
    never means two houses.
    """
    check_split(split)
    check_range("The house's index", index, 0)
    check_range("seed", seed, 0)
    check_range("min_rooms", min_rooms, 1, MAX_ROOMS)
    check_range("max_rooms", max_rooms, min_rooms, MAX_ROOMS)
    name = house_name(split, index)
    if seed:
        name += f"-seed{seed}"
    if (min_rooms, max_rooms) != (1, MAX_ROOMS):
        name += f"-rooms{min_rooms}to{max_rooms}"
    random = Random(name)
    counts = range(min_rooms, max_rooms + 1)
    # Houses of many rooms have the most to teach about finding a way.
    room_count = random.choices(counts, [min(count, 8) + 1 for count in counts])[0]
    # By chance and not in turns, since each worker takes every so-manyth house.
    untidy, posts = _KINDS["".join(split.rpartition("-")[:2])]
    draw = random.random() if 0 < untidy < 1 else 0.0
    if untidy <= draw < untidy + posts:
        return build_post_field(random, name)
    return (build_untidy_house if draw < untidy else build_house)(random, name, room_count)
