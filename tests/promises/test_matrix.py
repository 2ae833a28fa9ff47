"""Every feature with every consumer.

A cell keeps the promises of docs/background/bounds.md, or is one of the listed refusals.
"""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdpspec
from mdpspec.support.refusals import REFUSALS, as_markdown
from tests.promises.comparing import assert_reproduces_itself, assert_same_answer
from tests.promises.features import FEATURES
from tests.results.helpers import run

pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.SpecWarning")


class Refused(Exception):
    pass


class Cell:
    """A feature's model, solved on the feature's engine. `wanted` is the solution of the stored one."""

    def __init__(self, feature):
        self.feature, self.model = feature, feature.model()
        self.solution, self.wanted = self.model.solve(engine=feature.engine), feature.model().solve(engine="stored")
        self.start = approx(self.wanted.start, rel=1e-5)
        self.mean = approx(self.wanted.mean, rel=1e-5) if "cvar" in feature.traits else self.start
        if feature.text:
            Path("spec.mdp").write_text(feature.text)

    def command(self, name, *options):
        engine = ["--engine", self.feature.engine] * (name in ("solve", "simulate", "explain", "sweep", "compare"))
        result = run(name, "spec.mdp", *options, *engine, "--json")
        data = json.loads(result.stdout)
        if result.exit_code == 2:
            raise Refused(data["errors"][0]["code"])
        assert result.exit_code == 0, result.output
        return data


def assert_same(wanted, found, unit=1.0):
    if isinstance(wanted, mdpspec.HiddenSolution):
        assert (found.start, found.unbeatable) == approx(
            (unit * wanted.start, unit * wanted.unbeatable), rel=1e-3, abs=0
        )
    else:
        assert_same_answer(wanted, found, unit)


def reproduced(cell):
    if "hidden" in cell.feature.traits:
        assert cell.model.evaluate(cell.solution).start == cell.start == pickle.loads(pickle.dumps(cell.solution)).start
    else:
        assert_reproduces_itself(cell.model, cell.solution)


def rescaled(cell):
    if "cvar" in cell.feature.traits:  # Its rewards need a decimal unit, and its states hold their total.
        assert cell.feature.model(0.004).solve().start == approx(0.004 * cell.wanted.start)
        return
    unit = 1.0 if "probability" in (cell.feature.text or "") else 2.0**-70
    assert_same(cell.wanted, cell.feature.model(unit).solve(engine=cell.feature.engine), unit)


def q_values(cell):
    assert cell.solution.q == approx(cell.wanted.q, rel=1e-5, abs=1e-9, nan_ok=True)


def texts(cell):
    """Whatever shows the policy must show that it draws."""
    steps = [] if "hidden" in cell.feature.traits else cell.wanted.every_step()
    draws = bool(cell.wanted.lottery) or any(each.result.is_random for each in steps)
    assert draws == bool({"constraints", "logit"} & cell.feature.traits)
    for text in (str(cell.solution), cell.solution._repr_html_()):
        assert ("draws:" in text or "lottery" in text or "% rest" in text or "% slow" in text) == draws


def simulated(cell):
    found = cell.model.simulate(cell.solution, episodes=400, seed=1, on_grid=True)
    low, high = found.interval
    assert found.exact == cell.mean
    assert abs(found.mean - found.exact) <= high - low + 1e-5 * abs(found.exact)


def simulated_off_the_grid(cell):
    found = cell.model.simulate(cell.solution, episodes=50, seed=1)
    has_grid = " on " in (cell.feature.text or "")
    assert (found.gridded, found.exact)[:: 1 if has_grid else -1] == (cell.mean, None)
    assert np.isfinite(found.mean)


def simplified(cell):
    found = cell.model.simplify(loss=0)
    pasted = mdpspec.loads(cell.feature.text + found.policy).evaluate("simple", engine=cell.feature.engine)
    assert found.loss <= 1e-6 and found.optimum == cell.start and pasted.start == cell.start


def explained(cell):
    assert str(cell.solution.explain()) == str(cell.wanted.explain())


def ruled(cell):
    assert list(map(str, cell.solution.rules())) == list(map(str, cell.wanted.rules())) != []


def plotted(cell):
    assert cell.solution.plot().axes


def plotted_beside(cell):
    """The solution's own values differ from it nowhere."""
    values = [0.0] if "hidden" in cell.feature.traits else cell.wanted.values
    assert "largest difference 0\n" in cell.solution.plot(values=values).get_suptitle() + "\n"


def animated(cell):
    assert cell.solution.animate(sweeps=[0]).titles[0].startswith("sweep 0")


def graphed(cell):
    """The outcomes of each action that is drawn add up to 1."""
    texts = [text.get_text() for text in cell.solution.graph("start").axes[0].texts]
    total = sum(float(found[1]) for text in texts if (found := re.search(r"(?m)^([\d.]+)(,|$)", text)))
    assert total >= 0.99 and total == approx(round(total), abs=0.01)


def marked(cell):
    cell.wanted.save("own.csv")
    [submission] = mdpspec.mark(cell.model, "own.csv").submissions
    assert submission.is_right and submission.decimals is not None, submission


def traced(cell):
    assert cell.command("solve", "--trace")["trace"]


def graphed_by_the_command(cell):
    cell.command("solve", "--graph", "graph.svg")


def distributed(**when):
    def consumer(cell):
        chances = cell.solution.distribution("x" if cell.feature.text else "state", **when).to_frame()["probability"]
        assert chances.sum() == approx(1 if when or cell.model.horizon is None else cell.model.horizon + 1)

    return consumer


def exported(method):
    def consumer(cell):
        first, second, *_ = getattr(cell.model.tensors(), method)()
        assert np.isfinite(first if method == "for_quantecon" else second).any()

    return consumer


def played(cell):
    environment = cell.model.to_gymnasium()
    observation, _ = environment.reset(seed=0)
    assert observation in environment.observation_space and np.isfinite(environment.step(0)[1])


def traded(cell):
    if not cell.feature.text:
        pytest.skip("this model names no terms")
    sense = "minimize" if "until" in cell.feature.text else "maximize"  # calm can be had for ever
    front = cell.model.tradeoff(**{sense: "calm"}, gap=0.01)
    for point, solution in zip(front.points, front.solutions, strict=True):
        assert (solution.start, solution.measures["calm"]) == approx((point["objective"], point["calm"]), rel=1e-5)


def swept(cell):
    [row] = mdpspec.sweep(cell.model, {"UNIT": [1.0]}, engine=cell.feature.engine).rows
    assert row.value == cell.start


def compared(cell):
    options = {"over": "UNIT=1.0,2.0", "cost": "calm", "effect": "calm", "engine": cell.feature.engine}
    try:
        found = mdpspec.compare(cell.model, **options)
    except mdpspec.SpecError as error:
        assert error.diagnostics[0].code == "no-figure" and not np.isfinite(cell.wanted.measures["calm"])
    else:
        assert found.costs.values[0, 0] == approx(cell.wanted.measures["calm"], rel=1e-5)


def reused(cell):
    for unit in (4.0, 1.0):
        solution = cell.model.with_parameters({"UNIT": unit}).solve(engine=cell.feature.engine)
    assert_same(cell.wanted, solution)


def drawn(cell):
    if not cell.feature.text:
        pytest.skip("`sweep` has the refusal")
    model, options = mdpspec.loads(cell.feature.text), {"engine": cell.feature.engine, "jobs": 1}
    [alone] = mdpspec.sweep(model, draws={"UNIT": [1.0]}, **options).rows
    pairs = 2 if "hidden" in cell.feature.traits else 16  # Enough for a batch, which a hidden state never has.
    row = mdpspec.sweep(model, draws={"UNIT": [1.0, 2.0] * pairs}, **options).rows[-2]
    assert (row.value, row.action) == (cell.start, alone.action)


def estimated(cell):
    """Three climbs of four succeed."""
    text = (cell.feature.text or "").replace("0.75:", "CLIMB:")
    if cell.feature.text and text == cell.feature.text and not cell.feature.traits & {"time", "game", "cvar"}:
        pytest.skip("this model has no chance to estimate")
    Path("log.csv").write_text("step,x,action,x',count\n0,1,climb,2,3\n0,1,climb,0,1\n")
    model = mdpspec.loads(f"{text}\nparam CLIMB = 0.5") if text else cell.model
    estimate = mdpspec.fit(model, "log.csv", {"CLIMB": (0, 1)}).estimates["CLIMB"]
    assert estimate > 0.75 if "logit" in cell.feature.traits else estimate == approx(0.75, rel=1e-3)


def broken_even(cell):
    """A change of unit changes no decision."""
    found = cell.command("sweep", "--breakeven", "UNIT=1..2")["breakevens"]
    assert found and not any(each["changes"] for each in found)


def solved(*options, key=None):
    def consumer(cell):
        data = cell.command("solve", *options)
        assert data["start"] == cell.start
        assert [each["met"] for each in data.get("constraints", [])] == [True] * len(cell.wanted.constraints)
        assert key is None or key in data or Path(key).stat().st_size

    return consumer


def by_another_method(cell):
    if not cell.feature.traits & {"game", "hidden", "cvar", "logit"}:
        pytest.skip("the solver's own tests try each method")
    cell.command("solve", "--method", "value-iteration")


def from_its_file(cell):
    cell.command("solve", "-o", "policy.csv")
    solved("--policy", "policy.csv", key="policy")(cell)


def compiled(suffix):
    def consumer(cell):
        cell.command("compile", "-o", f"model{suffix}")
        assert Path(f"model{suffix}").stat().st_size
        if suffix == ".json":
            assert mdpspec.load("model.json").solve().start == cell.start

    return consumer


def succeeds(name, *options):
    def consumer(cell):
        assert cell.command(name, *options).get("ok", True)

    return consumer


def simulated_by_the_command(cell):
    succeeds(
        "simulate",
        "-n",
        "20",
        *["--on-grid"] * bool({"game on a grid", "cvar on a grid", "split on a grid"} & cell.feature.traits),
    )(cell)


IN_PYTHON = {
    "solve": lambda cell: assert_same(cell.wanted, cell.solution),
    "another unit": rescaled,
    "evaluate, save and pickle": reproduced,
    "q": q_values,
    "print": texts,
    "simulate": simulated,
    "simulate off the grid": simulated_off_the_grid,
    "simplify": simplified,
    "explain": explained,
    "rules": ruled,
    "plot": plotted,
    "plot(values=)": plotted_beside,
    "animate": animated,
    "graph": graphed,
    "mark": marked,
    "distribution": distributed(),
    "distribution --step": distributed(step=1),
    "for_quantecon": exported("for_quantecon"),
    "for_mdptoolbox": exported("for_mdptoolbox"),
    "to_gymnasium": played,
    "tradeoff": traded,
    "sweep": swept,
    "sweep --draws": drawn,
    "compare": compared,
    "with_parameters": reused,
    "fit": estimated,
}
COMMANDS = {
    "--all": solved("--all", "--measures", key="measures"),
    "--rules": solved("--rules", key="rules"),
    "--method": by_another_method,
    "--policy FILE": from_its_file,
    "--plot": solved("--plot", "plot.svg", key="plot.svg"),
    "--graph": graphed_by_the_command,
    "--trace": traced,
    "--report": solved("--report", "page.html", key="page.html"),
    "--loss": solved("--loss"),
    "--occupancy": solved("--occupancy", key="occupancy"),
    "the command check": succeeds("check"),
    "the command explain": succeeds("explain"),
    "the command simulate": simulated_by_the_command,
    "sweep --rules": succeeds("sweep", "--vary", "UNIT=1.0,2.0", "--rules"),
    "sweep --breakeven": broken_even,
    "verify": succeeds("verify", "--examples", "0"),
    **{f"compile {suffix}": compiled(suffix) for suffix in (".json", ".npz", ".csv", ".dot", ".prism")},
}
CONSUMERS = IN_PYTHON | COMMANDS
# `graph` and `animate` try every feature, so the options that do the same need only a few.
_SAMPLE = ("step", "hidden, horizon", "generated, discount")
ONLY_WITH = {
    "--graph": _SAMPLE,
    "--trace": (*_SAMPLE, "time, average", "constraints", "opponent", "cvar, horizon", "logit, discount"),
}
CELLS = [
    (name, consumer)
    for name, feature in FEATURES.items()
    for consumer in (CONSUMERS if feature.text else IN_PYTHON)
    if name in ONLY_WITH.get(consumer, FEATURES)
]


@pytest.mark.parametrize(("name", "consumer"), CELLS)
def test_the_cell(name, consumer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell, code = Cell(FEATURES[name]), None
    try:
        CONSUMERS[consumer](cell)
    except mdpspec.UsageError as error:
        code = error.diagnostics[0].code
    except Refused as error:
        code = str(error)
    consumer = consumer.replace("the command explain", "explain")
    listed = (each.code for each in REFUSALS if each.feature in cell.feature.traits and consumer in each.consumers)
    assert code == next(listed, None)


def test_every_listed_refusal_is_tried():
    tried = {(trait, consumer) for name, consumer in CELLS for trait in FEATURES[name].traits}
    assert {(each.feature, consumer) for each in REFUSALS for consumer in each.consumers} <= tried


def test_the_manual_lists_the_refusals():
    assert as_markdown() in (Path(__file__).parents[2] / "docs/reference/commands.md").read_text(encoding="utf-8")
