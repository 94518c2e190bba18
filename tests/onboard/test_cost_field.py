import itertools

import numpy as np
import pytest
from scipy import sparse

from hogwild_driver.cost_field import DIAGONAL, MOVES, STRAIGHT, UNREACHED, cheapest_way


def tolls(prices, pinches):
    inner = set(itertools.product(*(range(1, size - 1) for size in prices.shape)))
    return {
        ((j, i), (j + up, i + across)): int(prices[j, i]) * (DIAGONAL if across and up else STRAIGHT)
        + int(min(pinches[j, i + across], pinches[j + up, i])) * bool(across and up)
        for (j, i), (across, up) in itertools.product(inner, MOVES)
        if (j + up, i + across) in inner
    }


@pytest.mark.parametrize("seed", range(12))
def test_the_way_is_as_cheap_as_dijkstras(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(12, 45, 2)
    is_wall = random.random(shape) < seed / 25
    prices = np.where(is_wall, 402, random.integers(2, 3 + 4 * seed, shape)).astype(np.int16)
    pinches = (1900 * is_wall).astype(np.int16)
    start, goal = (tuple(random.integers(1, shape - 1).tolist()) for _ in range(2))
    edges = tolls(prices, pinches)
    ends = np.array(list(edges)) @ (shape[1], 1)
    graph = sparse.csr_matrix((list(edges.values()), tuple(ends.T)), (prices.size, prices.size))
    least = sparse.csgraph.dijkstra(graph, indices=np.dot(start, (shape[1], 1))).reshape(shape)[goal]

    cost, way = cheapest_way(prices, pinches, start, goal, 10_000)
    assert (way[0], way[-1]) == (start, goal)
    assert cost == least == sum(edges[move] for move in itertools.pairwise(way))


def test_costs_stop_before_they_overflow():
    prices = np.full((12, 190), 402, np.int16)
    assert cheapest_way(prices, 0 * prices + 1900, (5, 1), (5, 188), 48) == (UNREACHED, [(5, 1)])
