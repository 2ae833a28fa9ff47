from collections import defaultdict

import numpy as np

from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Source
from mdpspec.limits import Limits
from mdpspec.resources import SPECS


def program_of(text, **parameters):
    return ModelSource.from_text(Source("test.mdp", text), SPECS, Limits()).given(parameters).check()


def example(name):
    return (SPECS / f"{name}.mdp").read_text("utf-8")


def successors(tensors, choice):
    """A choice's distribution over the states and the sink, with its draw nodes multiplied out."""
    graph, reached = tensors.graph, defaultdict(float, {None: 1.0})
    while draws := [node for node in reached if node is None or node > tensors.states]:
        for node in draws:
            mass, taken = reached.pop(node), choice if node is None else graph.first[node]
            for entry in range(*graph.row_start[graph.row[taken] :][:2]):
                reached[int(graph.base[taken] + graph.column[entry])] += mass * graph.probability[entry]
    return dict(reached)


def state_tuples(compiled):
    table = compiled.states
    return [tuple(row) for row in np.stack([table.column(p) for p in range(len(table.variables))], 1).tolist()]
