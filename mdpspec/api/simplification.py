"""A policy as a small decision tree, with its proved loss."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.analysis.trees.search import MOST_LEAVES, Found, TreeSearch
from mdpspec.api.builds import Builds, ignore
from mdpspec.diagnostics import Diagnostic, SpecError, ToleranceError, printable
from mdpspec.report.json_text import plain
from mdpspec.report.numbers import bound, number, share, table
from mdpspec.report.tree_text import TreeText
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import refusals
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike, write_text
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import ON_ITS_GRID, count, wrong_call
from mdpspec.tensors.answer import Options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mdpspec.report.plots.hosts import Ax

DEFAULT_LOSS = 0.01
FORMATS = (".mdp", ".py", ".sql")
PLOTTED_SIZES = 12


@dataclass(frozen=True, eq=False, repr=False)
class Simplification:
    """The figures are those from the start or, where there is none, their means over all states."""

    _model: StoredModel
    _search: TreeSearch
    _found: Found

    @property
    def leaves(self) -> int:
        return self._found.tree.size

    @property
    def value(self) -> float:
        """What the tree earns, or costs."""
        return self._found.value.value

    @property
    def optimum(self) -> float:
        return self._search.optimum.value

    @property
    def error_bound(self) -> float:
        """The proved bound on the errors of `value` and `optimum`."""
        return max(self._found.value.error, self._search.optimum.error)

    @property
    def loss(self) -> float:
        """The gap between `value` and `optimum`, as a share of the optimum's size. It is 0 within their bounds."""
        return self._as_share(self._found.loss)

    @property
    def reads(self) -> list[str]:
        """The names of the quantities that the tree reads."""
        return [quantity.name for quantity in self._text.inputs]

    @property
    def policy(self) -> str:
        """The declaration `policy simple = ...`, to paste into the spec."""
        return self._text.policy()

    @property
    def python(self) -> str:
        """The source of a function `simple`, which takes the quantities by name and returns the action's label."""
        return self._text.python(f"Return the action to take. {self._remark}")

    @property
    def sql(self) -> str:
        """A `CASE` expression that gives the action's label from a column for each quantity."""
        return self._text.sql()

    def save(self, path: PathLike) -> None:
        """Write the tree as `.mdp`, `.py` or `.sql`."""
        suffix = Path(path).suffix.lower()
        if suffix not in FORMATS:
            raise wrong_call("bad-option", f"a tree is saved as {', '.join(FORMATS)}, and not as `{path}`")
        text = {".mdp": f"# {self._remark}\n{self.policy}", ".py": self.python, ".sql": self.sql}[suffix]
        write_text(path, text, self._model.inputs)

    def to_json(self) -> dict[str, Any]:
        names = "leaves", "value", "optimum", "loss", "error_bound", "reads", "policy"
        head = {"ok": True, "name": self._model.name, "objective": self._model.objective}
        return plain(head | {name: getattr(self, name) for name in names})

    def plot(self, *, ax: Ax = None) -> Figure:
        """Draw the tree, beside the losses of the smaller trees that are pruned from it."""
        require("plot", "a plot")
        from mdpspec.report.plots.tree import draw_tree

        sizes = np.unique(np.geomspace(1, self.leaves, PLOTTED_SIZES).round().astype(int))[-2::-1].tolist()
        with self._model.locating():
            losses = self._search.losses(self._found.tree, sizes) | {self.leaves: self._found.loss}
        shares = {size: self._as_share(loss) for size, loss in sorted(losses.items())}
        return draw_tree(self._model, self._found.tree, self._text, shares, self._verdict, ax)

    def __repr__(self) -> str:
        model, error = self._model, self.error_bound
        where = "from the start" if model.start else "as the mean over all states"
        facts = [
            ("value:", f"{number(self.value, error)} {where}"),
            ("optimum:", number(self.optimum, error)),
            ("error:", f"at most {bound(error)}{ON_ITS_GRID * model.has_grid}"),
        ]
        if model.has_grid:
            facts.append(("grid:", "paste the policy into the spec, and test it with `simulate --policy simple`"))
        heading = [printable(f"{model.name}: {model.objective}"), self._verdict]
        return "\n".join([*heading, *table(facts), "", *map(printable, self.policy.split("\n")[:-1])])

    @cached_property
    def _text(self) -> TreeText:
        return TreeText(self._found.tree, self._search.features, self._model.actions)

    @property
    def _verdict(self) -> str:
        lost = "nothing, within the error" if not self.loss else share(self.loss)
        if math.isinf(self.loss):
            absolute = number(self._found.loss, self.error_bound, 3)
            lost = "without limit" if math.isinf(self._found.loss) else f"{absolute}, where the optimum is 0"
        return f"a tree with {count(self.leaves, 'leaf')} loses {lost}"

    @property
    def _remark(self) -> str:
        return f"Against the optimum, {self._verdict}{ON_ITS_GRID * self._model.has_grid}."

    def _as_share(self, loss: float) -> float:
        return loss and (loss / abs(self.optimum) if abs(self.optimum) > self._search.optimum.error else math.inf)


def simplify(builds: Builds, leaves: int | None, loss: float | None, tol: float) -> Simplification:
    _validate(leaves, loss)
    program, quantities = builds.model_source.check_with_quantities()
    if program.hidden:
        raise refusals.HIDDEN.of("`simplify`")
    if program.is_game:
        raise refusals.GAME.of("`simplify`")
    refusals.expect_the_mean(program.objective.attitude, "`simplify`")
    if builds.program.splitting:
        raise refusals.SPLIT.of("`simplify`")
    if program.objective.conditions:
        raise refusals.CONSTRAINTS_IN_A_TREE.of()
    if program.time and program.time.horizon is not None:
        raise refusals.TREE_IN_REAL_TIME.of()
    if program.objective.horizon is not None and not program.time_expanded:
        # Once each state holds its step, a tree is a policy that is the same at every step.
        program = replace(program, time_expanded=True)
        builds = Builds(builds.model_source, ignore, program)
    model = replace(builds.of("stored"), program=program)
    assert isinstance(model, StoredModel)
    if not model.has_actions or model.states.terminal.all():
        raise wrong_call("no-decision", "there is no policy to simplify, since no action is ever taken")
    with model.locating():
        optimum = StoredResult.solving(model, Options(tol))
        _expect_finite(optimum)
        search = TreeSearch(optimum, quantities)
        allowed = 0.0 if leaves else (DEFAULT_LOSS if loss is None else loss) * abs(search.optimum.value)
        found = search.best(min(leaves or MOST_LEAVES, MOST_LEAVES), allowed)
    if found is None:
        size = f" with at most {count(leaves, 'leaf')}" if leaves else ""
        message = f"no tree{size} was found whose action is available in every state that it reaches"
        raise ToleranceError(
            Diagnostic("no-tree", None, message, "allow more leaves, or give it a `let` that says what the guards test")
        )
    simplification = Simplification(model, search, found)
    if not (leaves or found.is_good_enough):
        message = f"no tree was found that loses so little: at best, {simplification._verdict}"
        raise ToleranceError(
            Diagnostic("no-tree", None, message, "allow a larger `--loss`, or ask for some `--leaves`")
        )
    return simplification


def _validate(leaves: int | None, loss: float | None) -> None:
    if leaves is not None and loss is not None:
        raise wrong_call("bad-option", "ask for a number of leaves or for a loss, not both")
    if leaves is not None and not (isinstance(leaves, Integral) and leaves >= 1):
        raise wrong_call("bad-option", f"`leaves` must be a whole number from 1, and is {leaves}")
    if loss is not None and not (isinstance(loss, Real) and 0 <= loss < math.inf):
        raise wrong_call("bad-option", f"`loss` must be a share from 0, such as 0.01, and is {loss}")


def _expect_finite(optimum: StoredResult) -> None:
    model = optimum.model
    origins = model.start[0] if model.start else model.of_step(0)
    if (is_infinite := np.isinf(optimum.values(origins))).any():
        message = "a loss cannot be measured, since the optimum of {state} is infinite"
        hint = None if model.start else "give the spec a `start` whose value is finite"
        raise SpecError(Diagnostic("no-tree", None, message, hint, state=int(origins[is_infinite.argmax()])))
