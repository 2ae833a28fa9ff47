from dataclasses import replace
from pathlib import Path

import numpy as np

from mdpspec.api.model import Model
from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Source
from mdpspec.limits import Limits

SPECS = Path(__file__).parents[2] / "specs"


def model_of(text, **parameters):
    """A model that issues no warnings."""
    return Model(ModelSource.from_text(Source("model.mdp", text), ".", Limits()).given(parameters))


def with_tensors(model, compiled):
    """The model, with another state space in place of its own."""
    model._builds._built["stored"] = replace(model.built, compiled=compiled)
    return model


def dense(tensors):
    """A row for each choice of flat tensors, and a column for each state and the sink."""
    graph, matrix = tensors.graph, np.zeros((tensors.choices, tensors.states + 1))
    for choice, row in enumerate(graph.row):
        entries = slice(*graph.row_start[row : row + 2])
        matrix[choice, graph.base[choice] + graph.column[entries]] = graph.probability[entries]
    return matrix
