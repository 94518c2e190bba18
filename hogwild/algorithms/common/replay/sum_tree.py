"""A sum tree in one array: node 1 is the root, node n has children 2n and 2n + 1, and leaves come last.

Any process may write it. A node is always summed afresh from its children, never adjusted by a difference,
so what a race or a kill leaves wrong is mended by the next write below that node.
"""

import numpy as np

from hogwild.processes.shared_memory import store_release
from hogwild_envs.jit import kernel


def tree_size(leaves: int) -> int:
    return 2 << max(0, leaves - 1).bit_length()


@kernel
def set_leaf(tree: np.ndarray, leaf: int, value: float) -> None:
    node = len(tree) // 2 + leaf
    store_release(tree, node, value)  # a reader clears the leaf if it sees no step there
    while node > 1:
        node >>= 1
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def find_leaf(tree: np.ndarray, share: float) -> int:
    """The leaf at which the running sum passes `share` of the total; with true sums, never an empty one."""
    node, rest = 1, share * tree[1]
    while node < len(tree) // 2:
        node *= 2
        if rest >= tree[node] and tree[node + 1] > 0:
            rest -= tree[node]
            node += 1
    return node - len(tree) // 2


def leaves_of(tree: np.ndarray) -> np.ndarray:
    return tree[len(tree) // 2 :]


def rebuild_sums(tree: np.ndarray) -> None:
    """After the leaves were written in bulk."""
    start = len(tree) // 2
    while start > 1:
        tree[start // 2 : start] = tree[start : 2 * start].reshape(-1, 2).sum(1)
        start //= 2
