"""The leaves that `simplify` needs for a loss of 1%, against those that scikit-learn's best-first CART needs.

CART copies the optimal policy's table, and may read the same variables, `step` and `let`s. Where its action is not
available, it is allowed the available one that its leaf ranks highest. The trees of `simplify` get no such help.
"""

import statistics
import sys
import warnings
from pathlib import Path

import numpy as np

import mdpspec
from mdpspec.tensors.segments import first_flagged, greatest, per_choice
from tests.bench.timing import seconds, whole_processes

HEADER = ["Model", "States", "CART's leaves", "Our leaves", "Ratio", "Our time", "In solves"]
ROOT = Path(__file__).parents[2]
LOSS = 0.01
MODELS = [
    ("Lost sales", "specs/lost_sales.mdp", {"LEAD": 3}),
    ("Car rental", "specs/car_rental.mdp", {"CARS": 30}),
    ("Savings", "specs/savings.mdp", {"POINTS": 300}),
    ("Queues in a network", "specs/crisscross.mdp", {"ROOM": 20}),
    ("Seats over time", "specs/seat_sales.mdp", {}),
    ("Perishable stock", "specs/perishable.mdp", {"LIFE": 3}),
]


def cart_leaves(found):
    from sklearn.tree import DecisionTreeClassifier

    model, features, trials = found._model, found._search.features, found._search._trials
    tensors, of_choice = model.compiled.tensors, model.actions.of_choice
    table, labels = features.ranks.T, of_choice[trials.optimal]
    rows = per_choice(tensors.graph, np.cumsum(~tensors.is_terminal) - 1)

    def is_good_enough(leaves):
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(table, labels)
        votes = np.zeros((len(table), len(model.actions)))
        votes[:, tree.classes_] = tree.predict_proba(table)
        merits = votes[rows, of_choice]
        is_top = merits == per_choice(tensors.graph, greatest(tensors.graph, merits, tensors.states))
        choices = first_flagged(tensors.graph, is_top, tensors.states)[features.states]
        return trials.loss(trials._mean(trials._following(choices))) <= LOSS * abs(found.optimum)

    leaves = 2
    while not is_good_enough(leaves):
        leaves += 1 + leaves // 50  # The loss does not fall steadily, so bisection could miss the first good tree.
    return leaves


def rows(only=""):
    ratios = []
    for work, path, parameters in (each for each in MODELS if only in each[0]):
        with warnings.catch_warnings(action="ignore"):
            found = mdpspec.load(ROOT / path, **parameters).simplify(loss=LOSS)
            theirs = cart_leaves(found)
        settings = [f"--set={name}={value}" for name, value in parameters.items()]
        simplify, solve = (
            whole_processes([sys.executable, "-m", "mdpspec", command, ROOT / path, *settings]).seconds
            for command in ("simplify", "solve")
        )
        ratios.append(theirs / found.leaves)
        sizes = (f"{size:,}" for size in (found._model.states.count, theirs, found.leaves))
        yield [work, *sizes, f"{ratios[-1]:.1f}", seconds(simplify), f"{simplify / solve:.1f}"]
    yield ["**Geometric mean**", "", "", "", f"**{statistics.geometric_mean(ratios):.1f}**", "", ""]
