"""Draw items in proportion to their priorities, in logarithmic time.

A tree for n items is an array of 2n sums. Node k has the children 2k and 2k + 1, and item i is node n + i.
"""

import numpy as np

from runkit.jit import kernel


@kernel
def put(tree: np.ndarray, item: int, priority: float) -> None:
    """Sums are made afresh from their parts, so rounding errors never build up."""
    node = len(tree) // 2 + item
    tree[node] = priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def put_many(tree: np.ndarray, items: np.ndarray, priorities: np.ndarray) -> None:
    for k in range(len(items)):
        put(tree, items[k], priorities[k])


@kernel
def find(tree: np.ndarray, share: float) -> int:
    """The item that lies at this share of the total. Its priority is never 0, unless all are."""
    node, left = 1, share * tree[1]
    while node < len(tree) // 2:
        node *= 2
        if left >= tree[node] and tree[node + 1] > 0:
            left -= tree[node]
            node += 1
    return node - len(tree) // 2
