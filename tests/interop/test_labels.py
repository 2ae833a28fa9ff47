import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mdpspec
from mdpspec import from_arrays
from tests.interop.test_arrays import VALUES, P, R
from tests.results.helpers import load

AGES = ["young", "grown", "old"]
MOVES = ["wait", "cut"]
FRAMES = {move: pd.DataFrame(matrix, AGES, AGES) for move, matrix in zip(MOVES, P, strict=True)}
PAYS = pd.DataFrame(R, AGES, MOVES)


def shuffled(frame):
    return frame.iloc[::-1, np.roll(np.arange(frame.shape[1]), 1)]


@pytest.mark.parametrize(
    ("transitions", "rewards", "keywords"),
    [
        (FRAMES, shuffled(PAYS), {}),
        (FRAMES, shuffled(PAYS).T, {}),
        (FRAMES, PAYS.to_dict("index"), {}),
        ({"cut": shuffled(FRAMES["cut"]), "wait": FRAMES["wait"]}, PAYS.convert_dtypes(), {}),
        ([FRAMES["wait"], shuffled(FRAMES["cut"])], PAYS.iloc[::-1], {}),
        ({age: shuffled(pd.DataFrame(P[:, s], MOVES, AGES)) for s, age in enumerate(AGES)}, PAYS, {}),
        (FRAMES, {move: shuffled(0 * FRAMES[move].T + PAYS[move]).T for move in MOVES[::-1]}, {}),
        (P, PAYS, {}),
        (P, shuffled(PAYS), {"states": AGES, "actions": MOVES}),
    ],
)
def test_labels_align_and_name(transitions, rewards, keywords):
    solution = from_arrays(transitions, rewards, 0.9, **keywords).solve()
    assert [solution.value(state=age) for age in AGES] == approx(VALUES)
    assert solution.action(state="grown") == "wait"


def test_labels_that_are_state_numbers_only_order():
    chain = shuffled(pd.DataFrame(P[0]).rename(columns=str))
    solution = from_arrays(chain, pd.Series([4, 0, 0], [2, 1, 0]), 0.9).solve()
    assert solution.values == approx(VALUES)
    assert solution.result.model.states.state(2) == {"state": 2}


def test_integer_labels_pick_states_by_label():
    chain = pd.DataFrame(P[0], [1, 2, 3], [1, 2, 3])
    assert from_arrays(chain, 0, reach=[2], horizon=1, start=1).solve().start == approx(0.9)


@pytest.mark.parametrize(
    "goal", ["old", ["old"], {"old"}, [2], pd.Series([1, 0, 0], AGES[::-1]), pd.Series(AGES, AGES)[::-1] == "old"]
)
def test_sets_of_states_follow_labels(goal):
    assert from_arrays(FRAMES["wait"], 0, reach=goal, horizon=1, start="grown").solve().start == approx(0.9)


def test_start_and_final_follow_labels():
    start, final = pd.Series([0.25, 0, 0.75], AGES[::-1]), {"old": 8, "young": 4, "grown": 0}
    assert from_arrays(FRAMES["wait"], 0, horizon=0, start=start, final=final).solve().start == approx(5)


def test_pairs_follow_the_labels_of_their_rows():
    table = pd.DataFrame({"s": [0, 0, 1, 1, 2, 2], "a": [0, 1] * 3, "r": R.ravel()})
    rows = pd.DataFrame(P.transpose(1, 0, 2).reshape(6, 3), columns=AGES)
    model = from_arrays(rows, table.r.sort_values(), 0.9, s_indices=table.s[::-1], a_indices=table.a)
    assert model.solve().value(state="old") == approx(VALUES[2])


@pytest.mark.parametrize(
    ("transitions", "rewards", "keywords", "words"),
    [
        (FRAMES["wait"].rename(columns={"old": "Old"}), 0, {}, "has `Old` and lacks `old`"),
        (FRAMES, PAYS.rename(columns={"cut": "fell"}), {}, "has `fell` and lacks `cut`"),
        (FRAMES["wait"], pd.Series(0, ["old", "old", "young"]), {}, "label twice"),
        (FRAMES["wait"].iloc[:2], 0, {}, "reindex"),
        (FRAMES, PAYS, {"terminal": ["olde"]}, "did you mean `old`"),
        (FRAMES, PAYS.where(PAYS != 4), {}, "nan for action wait in state old"),
    ],
)
def test_labels_that_differ_are_refused(transitions, rewards, keywords, words):
    with pytest.raises(mdpspec.MdpError, match=words):
        from_arrays(transitions, rewards, 0.9, **keywords)


@pytest.mark.parametrize(
    "policy",
    [
        (0, 1, 1),
        np.array([0.0, 1.0, 1.0]),
        ["wait", "cut", "cut"],
        np.float32([[1, 0], [0, 1], [0, 1]]),
        pd.Series(["cut", "cut", "wait"], AGES[::-1]),
        pd.Series([0, 1, 1]),
        shuffled(pd.DataFrame([[1, 0], [0, 1], [0, 1]], AGES, MOVES)),
        {"young": 0, "grown": "cut", "old": {"cut": 1.0}},
        lambda state: np.array(int(state.state != "young")),
    ],
)
def test_ways_to_give_a_policy(policy):
    young = 0.81 / (1 - 0.09 - 0.729)
    assert from_arrays(FRAMES, PAYS, 0.9).evaluate(policy).values == approx(np.array([1, 0.9, 0.9]) * young + [0, 1, 2])


def test_an_array_of_probabilities_in_single_precision():
    model = from_arrays(P, R, 0.9)
    expected = model.evaluate(lambda _: {0: 0.1, 1: 0.9}).values
    assert model.evaluate(np.float32([[0.1, 0.9]] * 3)).values == approx(expected, rel=1e-5)


def test_a_policy_for_each_step_in_either_order():
    model = from_arrays(P, R, horizon=4)
    best = model.solve()
    by_step = np.array([stage.policy for stage in best.every_step()])
    assert len({tuple(row) for row in by_step}) > 1
    for given in (by_step, by_step.T):
        assert model.evaluate(given).values == approx(best.values)


def test_a_specs_own_policy_array_comes_back():
    model = load("gambler", GOAL=10)
    best = model.solve()
    assert model.evaluate(best.policy).values == approx(best.values)


@pytest.mark.parametrize(
    ("policy", "words"),
    [([0, 1], "3 states"), ([0, 2, 0], "from 0 to 1"), ([0, 0.5, 0], "holds 0.5"), ([0, -1, 0], "no action for")],
)
def test_a_wrong_policy_array_is_refused(policy, words):
    with pytest.raises(mdpspec.MdpError, match=words):
        from_arrays(P, R, 0.9).evaluate(policy)
