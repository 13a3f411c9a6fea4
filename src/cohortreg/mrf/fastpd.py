"""FastPD (Komodakis et al. 2008), for pairwise costs that need be no metric and differ by edge.

Each edge has a balance for each label, which it adds to its first node's cost of that label and
takes from its second's; the sums are the heights. The balances of the present labels differ by just
the edge's cost, so the present heights add up to the energy. For each label in turn, one maximum
flow finds the nodes that it would lower. The balances are kept, so later flows have little to do.
"""

import numpy as np
from numba import njit

from cohortreg.mrf.maxflow import adjacency, max_flow

MOST_SWEEPS = 20
# A move must gain this much, so that rounding cannot keep it going.
GAIN = 1e-10


@njit(cache=True)
def _cost(table: np.ndarray, first: int, second: int) -> float:
    """Zero for equal labels; what is taken out here is added to the nodes' costs."""
    return table[first, second] - 0.5 * table[first, first] - 0.5 * table[second, second]


@njit(cache=True)
def _set_balance(state: tuple, edge: int, label: int, value: float) -> None:
    edges, balances, heights = state
    heights[label, edges[edge, 0]] += value - balances[label, edge]
    heights[label, edges[edge, 1]] -= value - balances[label, edge]
    balances[label, edge] = value


@njit(cache=True)
def _restore(state: tuple, table: np.ndarray, edge: int, labels: np.ndarray, new: int) -> None:
    """Make an edge's present balances differ by its cost again, after a node took `new`."""
    edges, balances, _ = state
    first, second = labels[edges[edge, 0]], labels[edges[edge, 1]]
    if first == new != second:
        _set_balance(state, edge, new, balances[second, edge] + _cost(table, first, second))
    elif second == new != first:
        _set_balance(state, edge, new, balances[first, edge] - _cost(table, first, second))


@njit(cache=True)
def _accept(costs: tuple, graph: tuple, labels: np.ndarray, new: int, wants: np.ndarray) -> bool:
    """Give `new` to each connected set of the nodes that want it, if the true energy then falls."""
    unary, tables, table_of = costs
    starts, arcs, heads = graph
    seen, members, moved = ~wants, np.empty(len(labels), np.int64), False
    for seed in range(len(labels)):
        if seen[seed]:
            continue
        seen[seed], members[0], count, position, change = True, seed, 1, 0, 0.0
        while position < count:
            node, position = members[position], position + 1
            change += unary[node, new] - unary[node, labels[node]]
            for arc in arcs[starts[node] : starts[node + 1]]:
                other, table = heads[arc], tables[table_of[arc // 2]]
                if wants[other] and not seen[other]:
                    seen[other], members[count], count = True, other, count + 1
                if arc % 2 == 0:
                    after = table[new, new if wants[other] else labels[other]]
                    change += after - table[labels[node], labels[other]]
                elif not wants[other]:
                    change += table[labels[other], new] - table[labels[other], labels[node]]
        if change < -GAIN:
            labels[members[:count]], moved = new, True
    return moved


@njit(cache=True)
def _sweeps(costs: tuple, edges: np.ndarray, graph: tuple, labels: np.ndarray) -> None:
    unary, tables, table_of = costs
    count = unary.shape[1]
    balances, heights = np.zeros((count, len(edges))), unary.T.copy()
    state = edges, balances, heights
    for edge in range(len(edges)):
        for label in range(count):
            heights[label, edges[edge, 0]] += 0.5 * tables[table_of[edge], label, label]
            heights[label, edges[edge, 1]] += 0.5 * tables[table_of[edge], label, label]
        _restore(state, tables[table_of[edge]], edge, labels, labels[edges[edge, 0]])
    capacity, before, excess = np.zeros(2 * len(edges)), np.zeros(len(edges)), np.zeros(len(labels))
    idle = 0
    for turn in range(MOST_SWEEPS * count):
        new = turn % count
        for edge in range(len(edges)):
            first, second = labels[edges[edge, 0]], labels[edges[edge, 1]]
            capacity[2 * edge] = capacity[2 * edge + 1] = 0
            if first != new and second != new:
                table = tables[table_of[edge]]
                high = balances[second, edge] + _cost(table, new, second)
                low = balances[first, edge] - _cost(table, first, new)
                # Where low passes high, the move is not submodular, and its cost is overstated.
                _set_balance(state, edge, new, min(max(balances[new, edge], low), high))
                capacity[2 * edge] = high - balances[new, edge]
                capacity[2 * edge + 1] = max(balances[new, edge] - low, 0.0)
            before[edge] = capacity[2 * edge]
        for node in range(len(labels)):
            excess[node] = heights[labels[node], node] - heights[new, node]
        wants = max_flow(graph, capacity, excess)
        moved = _accept(costs, graph, labels, new, wants)
        for edge in range(len(edges)):
            _set_balance(state, edge, new, balances[new, edge] + before[edge] - capacity[2 * edge])
            if moved:
                _restore(state, tables[table_of[edge]], edge, labels, new)
        idle = 0 if moved else idle + 1
        if idle == count:
            break


def fastpd(
    unary: np.ndarray,
    edges: np.ndarray,
    tables: np.ndarray,
    table_of: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Labels whose energy is no higher than that of `start`; see `Problem` for the arrays."""
    unary, tables = (np.ascontiguousarray(x, np.float64) for x in (unary, tables))
    edges, table_of, labels = (np.array(x, np.int64, order="C") for x in (edges, table_of, start))
    _sweeps((unary, tables, table_of), edges, adjacency(len(unary), edges), labels)
    return labels
