"""The sketch map as tensor operations, so that an exported policy keeps it in its recurrent state.

This is the slow twin of `hogwild_envs.sim.planning.sketch`, which explains each step. Its geometry is in
float64 as well, so that both put a point in the same cell.
"""

import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from hogwild_driver.cost_field import DIAGONAL, MOVES, STRAIGHT, UNREACHED
from hogwild_envs.sim.body import LEFT, RIGHT
from hogwild_envs.sim.planning import sketch
from hogwild_envs.sim.planning.sketch import GOAL_J, NOTES, SIDE, WALL, Sketches

CELLS = SIDE * SIDE
STATE_SIZE = NOTES + 2 * CELLS  # the notes, the codes and the costs
# x and y in cells, and the heading's cosine and sine: [B, 1] each.
Pose = tuple[Tensor, Tensor, Tensor, Tensor]


def updated(
    setup: Sketches, state: Tensor, ranges: Tensor, goal: Tensor, action: Tensor
) -> tuple[Tensor, Tensor]:
    """The route's features, and the next state. Of `setup`, only what describes the sensor is read."""
    notes, codes, costs = state.split([NOTES, CELLS, CELLS], 1)
    steps, heading, last_bearing, cell_m, goal_i = notes.double().split(1, 1)[:5]
    distance_m, bearing = goal.double().split(1, 1)
    is_new, left, right = steps == 0, action[:, LEFT, None].double(), action[:, RIGHT, None].double()
    turn = (
        (left - right) * _double(setup.turn_rad)
        if setup.turn_rad
        else (left + right > 0.5) * (last_bearing - bearing)
    )
    heading = _stored(torch.where(is_new, -bearing, heading + turn))
    first_cell_m = torch.maximum((distance_m + 2 * sketch.AROUND_M) / SIDE, _double(sketch.LEAST_CELL_M))
    cell_m = _stored(torch.where(is_new, first_cell_m, cell_m))
    goal_i = torch.where(is_new, _inside(SIDE / 2 + distance_m / cell_m / 2), goal_i)
    x = goal_i + 0.5 - distance_m / cell_m * _cos(heading + bearing)
    y = GOAL_J + 0.5 - distance_m / cell_m * (heading + bearing).sin()
    pose, i, j = (x, y, _cos(heading), heading.sin()), _inside(x), _inside(y)

    codes = _with_ranges(setup, codes * ~is_new, ranges.double(), pose, cell_m)
    is_wall = (codes >= 2 * WALL).float().reshape(-1, SIDE, SIDE)
    low_i, high_i = _extent(is_wall.amax(1), goal_i.float())
    low_j, high_j = _extent(is_wall.amax(2), torch.full_like(goal_i, GOAL_J).float())
    moves = _move_costs(torch.as_tensor(setup.prices).float()[codes.long()].reshape(-1, SIDE, SIDE), is_wall)

    is_due = steps.long() % sketch.PLAN_EVERY == 0
    is_open = _span(low_j, high_j, j.float())[:, :, None] & _span(low_i, high_i, i.float())[:, None]
    blocked = UNREACHED * (~(is_open & is_due[:, :, None])).float()
    start = UNREACHED * (torch.arange(CELLS) != (GOAL_J * SIDE + goal_i).long()).float()
    planned = _scripted(_relaxed)(
        start.reshape(-1, SIDE, SIDE), moves + blocked[:, None], torch.tensor(MOVES), float(UNREACHED)
    )
    costs = torch.where(is_due, planned.flatten(1), costs)

    features = _follow(costs, moves.flatten(2), (j * SIDE + i).long(), pose, cell_m)
    notes = torch.cat([steps + 1, heading, bearing, cell_m, goal_i], 1).float()
    return features, torch.cat([notes, low_i, low_j, high_i, high_j, codes, costs], 1)


def _double(value: float) -> Tensor:
    """The exporter would round a plain number to float32."""
    return torch.tensor(value, dtype=torch.float64)


def _stored(value: Tensor) -> Tensor:
    return value.float().double()


def _cos(angle: Tensor) -> Tensor:
    """onnxruntime has long had only the sine in float64."""
    return (angle + _double(math.pi / 2)).sin()


def _floor(value: Tensor) -> Tensor:
    """For what is not negative."""
    return value.long().double()


def _inside(place: Tensor) -> Tensor:
    return _floor(torch.minimum(torch.where(place > 1, place, _double(1)), _double(SIDE - 2)))


def _marked(x: Tensor, y: Tensor, counts: Tensor) -> Tensor:
    """[B, CELLS], with 1 in the cell of each point that `counts`."""
    counts = counts & (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE)
    cells = torch.where(counts, y.long() * SIDE + x.long(), CELLS).flatten(1)
    blank = pad(torch.zeros_like(cells[:, :1]).float(), (0, CELLS))
    return blank.scatter(1, cells, torch.ones_like(cells).float())[:, :CELLS]


def _with_ranges(setup: Sketches, codes: Tensor, readings: Tensor, pose: Pose, cell_m: Tensor) -> Tensor:
    (x, y, cos, sin), ahead, left = pose, torch.as_tensor(setup.ahead), torch.as_tensor(setup.left)
    dx, dy = ahead * cos - left * sin, ahead * sin + left * cos
    reach, steps = readings * torch.as_tensor(setup.lengths) / cell_m, torch.arange(1, sketch.SIGHT).double()
    along_x, along_y = x[..., None] + steps * dx[..., None], y[..., None] + steps * dy[..., None]
    seen = torch.maximum(_marked(along_x, along_y, steps < reach[..., None]), codes - 2 * (codes / 2).floor())

    is_hit = (reach > 0) & (reach < sketch.SIGHT) & (readings < _double(setup.most))
    is_hit = is_hit & (reach * _double(setup.noise) < sketch.MOST_ERROR)
    reach = reach + _double(sketch.BEHIND_M) / cell_m
    hit_x, hit_y = x + reach * dx, y + reach * dy
    back_x, back_y = hit_x[:, :-1] - hit_x[:, 1:], hit_y[:, :-1] - hit_y[:, 1:]
    is_joined = is_hit[:, 1:] & is_hit[:, :-1] & (back_x * back_x + back_y * back_y < sketch.JOIN**2)
    xs = torch.cat([hit_x, hit_x[:, 1:] + back_x / 3, hit_x[:, 1:] + back_x * 2 / 3], 1)
    ys = torch.cat([hit_y, hit_y[:, 1:] + back_y / 3, hit_y[:, 1:] + back_y * 2 / 3], 1)
    ring = _marked(xs, ys, torch.cat([is_hit, is_joined, is_joined], 1)).reshape(-1, 1, SIDE, SIDE)
    nearness = ring
    for _ in range(WALL - 1):
        ring = max_pool2d(ring, 3, 1, 1)
        nearness = nearness + ring
    return 2 * torch.maximum(nearness.flatten(1), (codes / 2).floor()) + seen


def _extent(has_wall: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last line with a wall or the goal."""
    lines = torch.where(has_wall > 0, torch.arange(SIDE).float(), goal)
    return torch.minimum(lines.amin(1, True), goal), torch.maximum(lines.amax(1, True), goal)


def _span(low: Tensor, high: Tensor, agent: Tensor) -> Tensor:
    """[B, SIDE]: the lines through which a route may go."""
    first = (torch.minimum(low, agent) - sketch.MARGIN).clamp(min=0)
    last = (torch.maximum(high, agent) + sketch.MARGIN).clamp(max=SIDE - 1)
    return (torch.arange(SIDE) > first) & (torch.arange(SIDE) < last)


def _move_costs(prices: Tensor, is_wall: Tensor) -> Tensor:
    """[B, MOVES, SIDE, SIDE]: of each move from each cell."""

    def beside(across: int, up: int) -> Tensor:
        return pad(is_wall, (1, 1, 1, 1))[:, 1 + up : 1 + up + SIDE, 1 + across : 1 + across + SIDE]

    diagonals = [
        DIAGONAL * prices + sketch.PINCH * beside(across, 0) * beside(0, up) for across, up in MOVES[4:]
    ]
    return torch.stack([*[STRAIGHT * prices] * 4, *diagonals], 1)


def _relaxed(costs: Tensor, moves: Tensor, offsets: Tensor, unreached: float) -> Tensor:
    """Bellman and Ford's method. It is compiled as a script, so that its loop is a loop in ONNX too."""
    side = costs.shape[1]
    has_changed = bool((moves < unreached).any())
    while has_changed:
        padded, lowered = pad(costs, (1, 1, 1, 1), value=unreached), costs
        for move in range(8):
            i, j = 1 + int(offsets[move, 0]), 1 + int(offsets[move, 1])
            lowered = torch.minimum(lowered, padded[:, j : j + side, i : i + side] + moves[:, move])
        has_changed = bool((lowered < costs).any())
        costs = lowered
    return costs


def _scripted(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    with warnings.catch_warnings(action="ignore"):  # it is deprecated, along with the exporter that we use
        return torch.jit.script(function)


def _follow(costs: Tensor, moves: Tensor, cell: Tensor, pose: Pose, cell_m: Tensor) -> Tensor:
    (x, y, cos, sin), features = pose, []
    whole = (costs.gather(1, cell) * cell_m.float() / (2 * STRAIGHT) + 1).log() - 2
    offsets = torch.tensor([up * SIDE + across for across, up in MOVES])
    for step in range(1, sketch.LOOK_AHEAD[-1] + 1):
        onward = costs.gather(1, cell + offsets)
        total = onward + moves.gather(2, cell[:, None].expand(-1, 8, 1))[..., 0]
        best = (2 * total + torch.tensor([float((move < 4) == (step % 2 == 0)) for move in range(8)])).argmin(
            1, keepdim=True
        )
        cell = torch.where(onward.gather(1, best) < costs.gather(1, cell), cell + offsets[best], cell)
        if step in sketch.LOOK_AHEAD:
            dx, dy = (cell % SIDE).double() + 0.5 - x, (cell // SIDE).double() + 0.5 - y
            length = torch.maximum((dx * dx + dy * dy).sqrt(), _double(1))
            features += [((dx * cos + dy * sin) / length).float(), ((dy * cos - dx * sin) / length).float()]
    return torch.cat([*features, whole], 1)
