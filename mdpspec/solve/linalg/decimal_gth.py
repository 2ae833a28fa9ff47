"""GTH elimination in decimal digits, for chains whose times are beyond what doubles can resolve."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from decimal import Decimal

Vector = dict[int, Decimal]


def solve_in_decimals(
    moves: dict[int, Vector], stop: Vector, paid: Vector, spend: Callable[[int], None]
) -> Vector | None:
    """Solve `x = paid + moves @ x` in place, or return None if the chain never stops.

    The node with the fewest links is eliminated first. `spend` is called with the number of multiplications before each
    elimination.
    """
    sources: dict[int, set[int]] = {node: set() for node in moves}
    for node, row in moves.items():
        for target in row:
            sources[target].add(node)
    queue = sorted((len(moves[node]) * len(sources[node]), node) for node in moves)
    order = []
    while queue:
        planned, node = heapq.heappop(queue)
        row = moves[node]
        links = len(row) * len(sources[node])
        if links > planned:
            heapq.heappush(queue, (links, node))
            continue
        spend(links + 10)
        row.pop(node, None)
        away = sum(row.values(), stop[node])
        if not away:
            return None
        paid[node] /= away
        stop[node] /= away
        for target in row:
            row[target] /= away
            sources[target].remove(node)
        for source in sorted(sources[node] - {node}):
            share = moves[source].pop(node)
            paid[source] += share * paid[node]
            stop[source] += share * stop[node]
            for target, chance in row.items():
                moves[source][target] = moves[source].get(target, 0) + share * chance
                sources[target].add(source)
        order.append(node)
    for node in reversed(order):
        paid[node] += sum(chance * paid[target] for target, chance in moves[node].items())
    return paid
