"""Families of large models, some that mix quickly and some that do not, and plain SciPy to judge by."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from tests.solve.models import uniform_tensors


def matrix_of(tensors):
    graph = tensors.graph
    matrix = sparse.csr_array((graph.probability, graph.column, graph.row_start), (tensors.choices, tensors.nodes))
    return matrix[:, :-1]


def earned(tensors, policy):
    live = policy >= 0
    step = tensors.criterion.discount * sparse.diags_array(1.0 * live) @ matrix_of(tensors)[policy]
    paid = np.where(live, tensors.reward[policy], tensors.terminal_value)
    return spsolve(sparse.csc_array(sparse.eye_array(tensors.states) - step), paid)


def scattered(states, actions=5, outcomes=20, ends=0, **objective):
    """Random successors. The first `ends` states are terminal, and half of those are goals."""
    random, index = np.random.default_rng(1), np.arange(states)
    chances = random.random((states, actions, outcomes)) + 0.01
    chances /= chances.sum(axis=2, keepdims=True)
    targets = random.integers(states, size=chances.shape)
    goal = index < (ends // 2 if objective.get("kind") == "probability" else ends)
    reward = random.random((states, actions)) * (objective.get("kind") != "probability")
    return uniform_tensors(targets, chances, reward, index < ends, goal=goal, **objective)


def grid(side, slip=0.1, holes=0.0, reward=-1.0, **objective):
    """A step goes sideways with `slip` each way. The last cell is the goal."""
    index = np.arange(side * side)
    row, column = np.divmod(index, side)
    steps = ((-1, 0), (0, 1), (1, 0), (0, -1))
    moved = [np.clip(row + down, 0, side - 1) * side + np.clip(column + across, 0, side - 1) for down, across in steps]
    targets = np.array([[moved[(action + turn) % 4] for turn in (0, 1, 3)] for action in range(4)]).transpose(2, 0, 1)
    goal = index == index[-1]
    terminal = goal | (np.random.default_rng(1).random(len(index)) < holes)
    reward = 0.0 if objective.get("kind") == "probability" else reward
    return uniform_tensors(targets, [1 - 2 * slip, slip, slip], reward, terminal, goal=goal, **objective)


def walk(states, ups=(0.4, 0.5), reward=0.0, **objective):
    """A walk on a line between two terminal ends. The goal is the last state, or under "until" both ends."""
    index = np.arange(states)
    targets = np.stack([np.minimum(index + 1, states - 1), np.maximum(index - 1, 0)], axis=1)[:, None].repeat(
        len(ups), 1
    )
    ends = (index == 0) | (index == states - 1)
    goal = ends if objective.get("kind") == "until" else index == states - 1
    return uniform_tensors(targets, [[up, 1 - up] for up in ups], reward, ends, goal=goal, **objective)


def tandem(room, queues=2, arrival=0.9, **objective):
    """Queues in a row, with a cost for each waiting job. Each action pays to speed up one server, or none."""
    index = np.arange((room + 1) ** queues)
    strides = (room + 1) ** np.arange(queues)
    jobs = index[:, None] // strides % (room + 1)
    events = [index + (jobs[:, 0] < room)]
    for queue in range(queues):
        onward = strides[queue + 1] * (jobs[:, queue + 1] < room) if queue + 1 < queues else 0
        events.append(np.where(jobs[:, queue] > 0, index - strides[queue] + onward, index))
    targets = np.stack([*events, index], axis=1)[:, None].repeat(queues + 1, 1)
    rates = np.array(
        [[arrival, *(1 + 0.25 * (np.arange(queues) == fast)), 0.25 * (fast < 0)] for fast in range(-1, queues)]
    )
    cost = jobs.sum(axis=1)[:, None] + 5.0 * (np.arange(queues + 1) > 0)
    return uniform_tensors(targets, rates / rates.sum(axis=1, keepdims=True), cost, maximize=False, **objective)
