"""The features that cannot be used together. The manual's table is made from this list, and a test tries every pair."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.diagnostics import UsageError
from mdpspec.support.wording import wrong_call

FEATURES = {
    "constraints": "`subject to`",
    "time": "Continuous time",
    "real horizon": "A deadline: a real horizon or the clock, with waits for events",
    "split": "The clock, events during a duration, or under a real horizon a duration or a draw",
    "split on a grid": "Those, with a grid",
    "switches": "A policy that switches over time",
    "game": "An opponent or intervals",
    "game on a grid": "Those, with a grid",
    "hidden": "A hidden state",
    "cvar": "`cvar`",
    "cvar on a grid": "`cvar`, with a grid",
    "logit": "`logit`",
    "generated": "`--engine generated`",
    "arrays": "A model from arrays",
}


class Refusal(NamedTuple):
    feature: str
    consumers: tuple[str, ...]
    code: str
    message: str  # `{}` stands for the command or option that is refused.
    hint: str | None

    def of(self, consumer: str = "") -> UsageError:
        return wrong_call(self.code, self.message.format(consumer), self.hint)


CONSTRAINTS_IN_AN_ENVIRONMENT = Refusal(
    "constraints",
    ("to_gymnasium",),
    "needs-no-constraints",
    "an environment would ignore the objective's `subject to`",
    "pass `unconstrained=True` to leave it out; each step's `info` still has the named terms",
)
CONSTRAINTS_IN_ARRAYS = Refusal(
    "constraints",
    ("for_quantecon", "for_mdptoolbox"),
    "needs-no-constraints",
    "{} would ignore the objective's `subject to`",
    "pick an objective without `subject to`, or use `transitions` and `rewards` with `measures`",
)
CONSTRAINTS_AT_BREAKEVEN = Refusal(
    "constraints",
    ("sweep --breakeven",),
    "needs-no-constraints",
    "under `subject to` the chances of the actions shift gradually, so there is no break-even value",
    "use `--vary`, which shows the chances",
)
CONSTRAINTS_IN_A_TREE = Refusal(
    "constraints",
    ("simplify",),
    "needs-no-constraints",
    "a tree cannot be held to the objective's `subject to`",
    "pick an objective without `subject to`, in which each condition is charged at its price",
)
TIME_IN_ARRAYS = Refusal(
    "time",
    ("for_quantecon", "for_mdptoolbox"),
    "needs-steps",
    "the objective depends on how long each step lasts, and {} has no notion of time",
    "use `transitions` and `rewards` with `durations` and `discounts`",
)
FRONT_IN_REAL_TIME = Refusal(
    "real horizon",
    ("tradeoff",),
    "real-horizon",
    "a front cannot be found under a horizon in real time",
    "cut time into steps",
)
BREAKEVEN_IN_REAL_TIME = Refusal(
    "real horizon",
    ("sweep --breakeven",),
    "real-horizon",
    "break-even values cannot be found under a horizon in real time",
    "cut time into steps",
)
TREE_IN_REAL_TIME = Refusal(
    "real horizon",
    ("simplify",),
    "real-horizon",
    "a tree cannot be found under a horizon in real time",
    "cut time into steps",
)
Q_IN_REAL_TIME = Refusal(
    "real horizon",
    ("q",),
    "bad-options",
    "with a `horizon` in real time an action has no one value, since it depends on the time left",
    None,
)
STEP_IN_TIME = Refusal(
    "time",
    ("distribution --step",),
    "bad-option",
    "a model in continuous time has no fixed steps",
    "for the distribution at a time T, give the objective `horizon T`",
)
FIT_IN_TIME = Refusal(
    "time",
    ("fit",),
    "needs-steps",
    "`fit` cannot be used with continuous time, since its data do not say how long each step lasted",
    "cut time into steps",
)
SWEEPS_IN_TIME = Refusal(
    "time",
    ("--trace", "animate"),
    "bad-options",
    "the textbook's sweeps count steps, and this model is in continuous time",
    "use `--method auto`, without the options for teaching",
)
SWEEPS_UNDER_CONSTRAINTS = Refusal(
    "constraints",
    ("--trace", "animate"),
    "bad-option",
    "the textbook's algorithms know nothing of `subject to`",
    "evaluate a given `--policy` with them, or leave `subject to` out",
)
MARKS_UNDER_CONSTRAINTS = Refusal(
    "constraints",
    ("mark",),
    "needs-no-constraints",
    "under `subject to` a policy is optimal only as a whole, so `mark` cannot judge it state by state",
    "`mdpspec solve --policy FILE.csv` gives its loss, and tells whether it meets the conditions",
)
SPLIT = Refusal(
    "split",
    (
        *(
            "distribution",
            "--occupancy",
            "simplify",
            "sweep --breakeven",
            "to_gymnasium",
            "for_quantecon",
            "for_mdptoolbox",
        ),
        *("compile .npz", "compile .csv", "compile .dot", "compile .prism", "graph"),
    ),
    "changes-within-a-step",
    "{} cannot be used where the state or the clock changes in the course of a step",
    "for the time that is spent in some states, declare `measure NAME: 1 per time when CONDITION`",
)
SPLIT_OFF_GRID = Refusal(
    "split on a grid",
    ("simulate off the grid",),
    "changes-within-a-step",
    "where the state or the clock changes in the course of a step, there is no decision between the points of a grid",
    "name a point of the grid, or simulate with `--on-grid`",
)
SWITCHES = Refusal(
    "switches",
    ("distribution", "--occupancy"),
    "real-horizon",
    "{} cannot be found for a policy that switches over time",
    "for the time that is spent in some states, declare `measure NAME: 1 per time when CONDITION`",
)
NO_TRANSITIONS = Refusal(
    "generated",
    ("--policy FILE", "--plot", "--report", "--loss", "--occupancy", "sweep --breakeven", "--trace", "--graph"),
    "engine",
    "{} needs stored transitions, and the generated engine has none",
    "leave it out, or use `--engine stored` without `--checkpoint` and `--mpi`",
)
NO_SPEC = Refusal(
    "arrays",
    ("to_gymnasium", "with_parameters", "sweep", "compare", "simplify", "fit"),
    "no-spec",
    "this needs a spec, and the model was made from arrays",
    None,
)
GAME = Refusal(
    "game",
    ("tradeoff", "simplify", "sweep --breakeven", "--method", "--trace", "animate", "to_gymnasium", "fit"),
    "not-in-a-game",
    "{} cannot be used with an opponent or with intervals",
    None,
)
GAME_EXPORT = Refusal(
    "game",
    ("for_quantecon", "for_mdptoolbox", "compile .npz", "compile .csv", "compile .dot", "compile .prism"),
    "not-in-a-game",
    "a model with an opponent or with intervals cannot be exported as {}",
    "`compile -o FILE.json` keeps it whole, and `solve -o FILE.csv` saves its policy",
)
GAME_OFF_GRID = Refusal(
    "game on a grid",
    ("simulate off the grid",),
    "not-in-a-game",
    "with an opponent or with intervals, there is no decision between the points of a grid",
    "name a point of the grid, or simulate with `--on-grid`",
)
HIDDEN = Refusal(
    "hidden",
    (
        *("explain", "q", "rules", "--rules", "--loss", "--occupancy", "--report", "--method", "distribution"),
        *("distribution --step", "verify", "tradeoff", "simplify", "sweep --breakeven", "sweep --rules", "fit"),
        *("--trace", "animate", "--graph", "graph", "mark", "plot(values=)"),
    ),
    "not-with-hidden",
    "{} cannot be used with a hidden state",
    "the policy acts on what it has observed, and not on states; `solve` and `simulate` show it",
)
HIDDEN_EXPORT = Refusal(
    "hidden",
    GAME_EXPORT.consumers,
    "not-with-hidden",
    "a model with a hidden state cannot be exported as {}",
    "`compile -o FILE.pomdp` and `compile -o FILE.json` keep the observations",
)
_NEED_THE_MEAN = (
    *("tradeoff", "simplify", "sweep --breakeven", "--method", "--trace", "animate", "mark", "to_gymnasium"),
    *("for_quantecon", "for_mdptoolbox", "compile .prism"),
)
CVAR = Refusal(
    "cvar",
    (*_NEED_THE_MEAN, "fit"),
    "needs-the-mean",
    "{} cannot be used with `cvar`",
    "pick an objective without that clause",
)
LOGIT = CVAR._replace(feature="logit", consumers=_NEED_THE_MEAN, message="{} cannot be used with `logit`")
CVAR_OFF_GRID = Refusal(
    "cvar on a grid",
    ("simulate off the grid",),
    "needs-the-mean",
    "under `cvar` there is no decision between the points of a grid",
    "name a point of the grid, or simulate with `--on-grid`",
)
NO_PROPERTY = Refusal("constraints", ("compile .prism",), "no-export", "the PRISM export has no property for {}", None)

REFUSALS = (
    SPLIT,
    SPLIT_OFF_GRID,
    SWITCHES,
    CONSTRAINTS_IN_AN_ENVIRONMENT,
    CONSTRAINTS_IN_ARRAYS,
    CONSTRAINTS_AT_BREAKEVEN,
    CONSTRAINTS_IN_A_TREE,
    SWEEPS_UNDER_CONSTRAINTS,
    MARKS_UNDER_CONSTRAINTS,
    NO_PROPERTY,
    NO_PROPERTY._replace(feature="switches"),
    TIME_IN_ARRAYS,
    STEP_IN_TIME,
    FIT_IN_TIME,
    FRONT_IN_REAL_TIME,
    BREAKEVEN_IN_REAL_TIME,
    TREE_IN_REAL_TIME,
    Q_IN_REAL_TIME,
    GAME,
    GAME_EXPORT,
    GAME_OFF_GRID,
    HIDDEN,
    HIDDEN_EXPORT,
    CVAR,
    CVAR_OFF_GRID,
    LOGIT,
    SWEEPS_IN_TIME,
    NO_TRANSITIONS,
    NO_SPEC,
)


def expect_the_mean(attitude: str | None, consumer: str) -> None:
    """Refuse `cvar` and `logit` for a command or option that handles only the plain expectation."""
    if attitude:
        raise (CVAR if attitude == "cvar" else LOGIT).of(consumer)


def as_markdown() -> str:
    rows = (
        f"| {FEATURES[each.feature]} | {', '.join(f'`{name}`' for name in each.consumers)} | `{each.code}` |"
        for each in REFUSALS
    )
    return "\n".join(["| Feature | Is refused by | Error code |", "|---|---|---|", *rows])
