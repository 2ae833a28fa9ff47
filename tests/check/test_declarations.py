import pytest

from mdpspec.diagnostics import SpecError, UsageError
from mdpspec.ir.interpreter.expressions import value_of
from mdpspec.ir.program import Parameter
from mdpspec.resources import SPECS
from tests.check.lowering import lower

SHOP = "state x in 0..3\naction wait\naction sell(k in 0..x) { x' = x - k }\n"


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_shipped_spec_has_no_warning(path):
    tables = {table.name: table.read_text("utf-8") for table in SPECS.glob("*.csv")}
    assert lower(path.read_text("utf-8"), tables).warnings == ()


def test_variables_keep_their_order_whatever_they_need():
    program = lower("state a in 0..len(b)\nstate b[1..2] in {up, down}\nstate c in 4..0 by -2")
    assert [(each.name, each.domain) for each in program.variables] == [
        ("a", range(3)),
        ("b[1]", range(2)),
        ("b[2]", range(2)),
        ("c", (4, 2, 0)),
    ]


@pytest.mark.parametrize(
    ("declaration", "given", "expected"),
    [
        ("2 in 1..5", None, Parameter(2, range(1, 6))),
        ("2 in 1..5", "7.5", Parameter(7.5, None, (1.0, 5.0))),
        ("0.4 in 0.1..0.3 by 0.1", None, Parameter(0.4, (0.1, 0.2, 0.3))),
        ("fifo in {fifo, lifo}", "lifo", Parameter("lifo", ("fifo", "lifo"))),
        ("true in bool", "false", Parameter(False, (False, True))),
        ("[1]", "{a: [1 / 2], b: [min(1, 2)]}", Parameter({"a": [0.5], "b": [1]})),
        ("1 // 0", "[2 * i for i in 1..2]", Parameter([2, 4])),
    ],
)
def test_parameter(declaration, given, expected):
    assert lower(f"param P = {declaration}", **({"P": given} if given else {})).parameters == {"P": expected}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"GAMA": "1"}, "no parameter `GAMA`\n  hint: did you mean `GAMMA`"),
        ({"MODE": "fofo"}, "`MODE` is `fofo`, but must be one of fifo, lifo"),
        ({"GAMMA": "1 / 0"}, "the value given for `GAMMA` is not legal: division by zero"),
        ({"GAMMA": "open(1)"}, "`open` cannot be called"),
    ],
)
def test_bad_override(overrides, message):
    with pytest.raises(UsageError, match=message):
        lower("param GAMMA = 0.9\nparam MODE = fifo in {fifo, lifo}", **overrides)


def test_objective_is_chosen_by_name():
    text = f"""{SHOP}final reward x
    objective soon: maximize reward horizon 3
    objective long: minimize cost discount 0.5
    policy late = if step > 1 then sell(x) else wait"""
    assert (lower(text).objective.horizon, len(lower(text).finals), lower(text).time_expanded) == (3, 1, False)
    program = lower(text, objective="long")
    assert (program.objective.text, program.finals) == ("minimize cost discount 0.5", ())
    with pytest.raises(UsageError, match="did you mean `long`"):
        lower(text, objective="lung")
    with pytest.raises(SpecError, match="`step` needs an objective with a horizon"):
        lower(f"{text}\nreward step", objective="long")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("= if x > 1 then sell(x - 1) else wait", {("sell", 1): 1}),
        ("= [wait, sell(0), sell(2), wait][x]", {("sell", 2): 1}),
        ("= sell(argmax(k % 2 for k in 0..x))", {("sell", 1): 1}),
        ("~ {wait: 0.25, sell(x): 0.75}", {("wait",): 0.25, ("sell", 2): 0.75}),
        ("~ uniform([sell(k) for k in 1..x])", {("sell", 1): 0.5, ("sell", 2): 0.5}),
        ("~ if x < 1 then {wait: 1} else weighted({wait: 1, sell(0): 3})", {("wait",): 0.25, ("sell", 0): 0.75}),
    ],
)
def test_policy(policy, expected):
    program = lower(f"{SHOP}policy p {policy}")
    meant = {
        (program.actions[option.action].name, *(value_of(each, [2]) for each in option.arguments)): weight
        for option in program.policies["p"].options
        if (weight := value_of(option.weight, [2]))
    }
    assert meant == expected


def test_each_property_has_the_queries_that_it_reads():
    program = lower(f"""{SHOP}policy idle = wait
    let gain(n) = value(x = n) - value(idle)
    property one: gain(1) >= 0 when best(sell(0))
    property two: if false then value(x = 9) > 0 else gain(1) > q(wait)""")
    queries = {name: [(each.kind, each.policy) for each in it.queries] for name, it in program.properties.items()}
    assert queries == {
        "one": [("best", None), ("value", None), ("value", "idle")],
        "two": [("value", None), ("value", "idle"), ("q", None)],
    }


def test_unused_names_warn():
    text = "param N = 1\nlet _kept = 2\nstate x in 0..1\nstate y in bool\nrule { d ~ poisson(1); let k = 1; x' = 0 }"
    assert [warning.message for warning in lower(text).warnings] == [
        "the parameter `N` is never used",
        "the state variable `y` is never used",
        "the drawn name `d` is never used",
        "the local name `k` is never used",
    ]
