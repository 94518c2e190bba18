"""Long corridors with rows of rooms along them: offices, wards and basements."""

from random import Random

from hogwild_envs.scenes.generator.boxes import Box, round_length
from hogwild_envs.scenes.generator.untidy.cells import connect_cells, cut_up, draw_wall_m
from hogwild_envs.scenes.generator.untidy.draft import Draft

_MOST_ROOMS = 26


def draft_offices(random: Random) -> Draft:
    """Parallel corridors, and cross corridors that join them into loops or end blindly in a wing."""
    wall_m = draw_wall_m(random)
    length_m = round_length(random.uniform(15, 45))
    width_m = round_length(random.triangular(1.1, 3.2, 1.6)) + wall_m
    room_m = random.uniform(2.8, 6.0)
    count = random.choice((1, 2, 2, 2, 3))
    corridors: list[Box] = []
    rooms: list[Box] = []
    y = 0.0
    for band in range(count + 1):
        is_inner = 0 < band < count
        has_wings = not is_inner and count < 3 and random.random() < 0.3
        depth_m = round_length(random.uniform(5, 14) if is_inner or has_wings else random.uniform(2.8, 6))
        crossings = random.choice((1, 2, 2, 2, 3)) if is_inner else has_wings * random.randint(1, 2)
        x = 0.0
        for start in [*_crossing_starts(random, crossings, length_m, width_m), length_m]:
            rooms += _rooms_in(random, Box(x, y, start, y + depth_m), room_m)
            x = start + width_m
            if start < length_m:
                corridors.append(Box(start, y, x, y + depth_m))
        y += depth_m
        if band < count:
            corridors.append(Box(0, y, length_m, y + width_m))
            y += width_m
    # A map lacks the rooms whose doors were shut, and in a basement that is most of them.
    open_share = random.choice((0.15, 0.5, 0.8, 1.0, 1.0))
    rooms = random.sample(rooms, min(round(open_share * len(rooms)), _MOST_ROOMS))
    cells = [(box, "corridor") for box in corridors] + [(box, "office") for box in rooms]
    return connect_cells(random, cells, wall_m, door_m=(0.7, 1.6))


def _crossing_starts(random: Random, count: int, length_m: float, width_m: float) -> list[float]:
    starts = []
    for k in range(count):
        low, high = k * length_m / count, (k + 1) * length_m / count - width_m
        if k in (0, count - 1) and random.random() < 0.5:
            starts.append(length_m - width_m if k else 0.0)
        else:
            starts.append(round_length(low + (high - low) * random.uniform(0.3, 0.7)))
    return starts


def _rooms_in(random: Random, block: Box, room_m: float) -> list[Box]:
    """One row of rooms, or several if the block is deep. Some blocks are one open-plan room."""
    if block.extent(0) < 2:
        return []
    if random.random() < 0.12 and block.extent(0) < 20:
        return [block]
    return [
        Box(x0, y0, x1, y1)
        for y0, y1 in cut_up(random, block.y0, block.y1, 5.0)
        for x0, x1 in cut_up(random, block.x0, block.x1, room_m)
    ]
