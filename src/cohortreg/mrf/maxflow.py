"""Maximum flow by Dinic's algorithm. Edge e has the arcs 2e, from its first node, and 2e + 1."""

import numpy as np
from numba import njit

# Less capacity than this is none: rounding would otherwise leave paths that never end.
EMPTY = 1e-12


def adjacency(nodes: int, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each node's arcs start in the second array, the arcs, and each arc's head."""
    tails = edges.ravel()
    starts = np.concatenate([[0], np.bincount(tails, minlength=nodes).cumsum()])
    return starts, tails.argsort(kind="stable"), edges[:, ::-1].ravel()


@njit(cache=True)
def _layer(graph: tuple, capacity: np.ndarray, excess: np.ndarray, depth: np.ndarray) -> bool:
    """Number the nodes by their distance from the source; true if that reaches the sink."""
    starts, arcs, heads = graph
    queue, end, reached = np.empty(len(excess), np.int64), 0, False
    for node in range(len(excess)):
        depth[node] = -1
        if excess[node] > EMPTY:
            depth[node], queue[end], end = 0, node, end + 1
    position = 0
    while position < end:
        node, position = queue[position], position + 1
        reached |= excess[node] < -EMPTY
        for arc in arcs[starts[node] : starts[node + 1]]:
            if capacity[arc] > EMPTY and depth[heads[arc]] < 0:
                depth[heads[arc]], queue[end], end = depth[node] + 1, heads[arc], end + 1
    return reached


@njit(cache=True)
def max_flow(graph: tuple, capacity: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The nodes on the source's side of the smallest minimum cut. Both arrays become residuals.

    Args:
        graph: from `adjacency`.
        excess: each node's capacity from the source, or if it is negative, to the sink.
    """
    starts, arcs, heads = graph
    depth, path = np.empty(len(excess), np.int64), np.empty(len(excess), np.int64)
    while _layer(graph, capacity, excess, depth):
        untried = starts[:-1].copy()
        for source in range(len(excess)):
            node, length = source, 0
            while excess[source] > EMPTY:
                if excess[node] < -EMPTY:
                    flow = min(excess[source], -excess[node])
                    for arc in path[:length]:
                        flow = min(flow, capacity[arc])
                    for arc in path[:length]:
                        capacity[arc] -= flow
                        capacity[arc ^ 1] += flow
                    excess[source] -= flow
                    excess[node] += flow
                    node, length = source, 0
                elif untried[node] < starts[node + 1]:
                    arc = arcs[untried[node]]
                    if capacity[arc] > EMPTY and depth[heads[arc]] == depth[node] + 1:
                        path[length], length, node = arc, length + 1, heads[arc]
                    else:
                        untried[node] += 1
                elif length:
                    length -= 1
                    node = heads[path[length] ^ 1]
                    untried[node] += 1
                else:
                    break
    return depth >= 0
