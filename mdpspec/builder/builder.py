"""From a program to tensors: generate code, search, finalize."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpspec.builder.codegen.loops import FAULT
from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.builder.diagnose.lints import Observed, lints
from mdpspec.builder.diagnose.replay import Witness, start_fault
from mdpspec.builder.explore import bfs
from mdpspec.builder.explore.action_table import action_table
from mdpspec.builder.explore.buffers import Sizes
from mdpspec.builder.explore.driver import Exploration
from mdpspec.builder.explore.finalize import Finalized, finalize, start_of
from mdpspec.builder.explore.piecewise import PiecewiseExploration
from mdpspec.builder.explore.reachability import reaches_all
from mdpspec.builder.factor.plan import Plan, shares_rows
from mdpspec.builder.measures import Measures, Rewards, deferred_terms, endless_of, rewards_of, timing_of
from mdpspec.builder.nature import Level, with_nature
from mdpspec.builder.observed import path_terms, with_observations
from mdpspec.builder.shared_code import SharedCode
from mdpspec.builder.symbolic.paths import FIGURES, path_depth, path_term
from mdpspec.builder.tuning import Tuning
from mdpspec.builder.waits import with_waits_settled
from mdpspec.diagnostics import Diagnostic, MdpError, SpecError
from mdpspec.ir.every_start import starting_anywhere
from mdpspec.ir.program import Objective, Program
from mdpspec.ir.splitting import NEEDS_SPLITTING
from mdpspec.limits import Limits
from mdpspec.runtime.gc import gc_paused
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.support import progress
from mdpspec.tensors.compiled import Compiled, Measure
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Criterion, Floats, Tensors
from mdpspec.tensors.packing import SMALL_BOX, Keys, sortable
from mdpspec.tensors.tables import StateTable

_BYTES_OF_A_STATE = 76  # with one choice, at the least


def build(program: Program, limits: Limits | None = None, tuning: Tuning | None = None) -> Compiled:
    with gc_paused(), progress.timed("building"):
        return StoredBuilder(program, limits or Limits(), tuning or Tuning()).build()


def needs_splitting(program: Program, limits: Limits) -> bool:
    """Search the states for a duration during which an event or the horizon may come."""
    try:
        build(program, limits)
    except MdpError as error:  # Any other error will come again when the model is built.
        return error.diagnostics[0].code == NEEDS_SPLITTING
    return False


class StoredBuilder:
    """Its search may be left off, and then be taken up again only to find the states."""

    def __init__(self, program: Program, limits: Limits, tuning: Tuning, code: SharedCode | None = None) -> None:
        """`code` is that of a program which differs only in leaving parameters open. It must be `running`."""
        self.program = program
        self.limits = limits
        self.tuning = tuning
        self._code = code or SharedCode(program, limits, tuning)
        self.dynamics = self._code.dynamics
        self.box = self.dynamics.keys.packing.box
        horizon = program.objective.horizon
        self._depth = -1 if horizon is None or program.time_expanded or program.start is None else horizon
        deferred = deferred_terms(program)
        self._names = [name for name in (None, *program.terms) if name not in deferred]
        self._levels = range(path_depth(self.dynamics) if program.has_intervals else 0)
        self._names += [path_term(figure, level) for level in self._levels for figure in FIGURES]
        self._names += path_terms(program)
        self._found: Exploration | None = None

    def build(self) -> Compiled:
        compiled = self.build_unless(lambda _: False)
        assert compiled is not None
        return compiled

    def build_unless(self, gives_up: Callable[[Sizes], bool]) -> Compiled | None:
        if (
            self.program.splitting and self.program.start is None
        ):  # Its internal variables have too many values to list.
            return replace(build(starting_anywhere(self.program), self.limits, self.tuning), start=None)
        is_done = self._search(self._depth, lambda sizes: gives_up(sizes) or self._may_fill_box(sizes))
        if not is_done and not gives_up(self._begun().sizes):
            if compiled := self._over_box():
                return compiled
            is_done = self._search(self._depth, gives_up)
        if not is_done:
            return None
        found = self._begun()
        self.release()
        return self._finish(found.functions, self._finalize(found))

    def start(self) -> tuple[Keys, Floats]:
        """The first states, in order, and their probabilities."""
        if not self._begun().store.counters.nodes_expanded.item():
            self._search(0)
        store = self._begun().store
        numbers, probabilities = start_of(store.node_choices, store.rows)
        keys = store.states.found[numbers]
        order = np.argsort(sortable(keys))
        return keys[order], probabilities[order]

    def reachable(self, depth: int | None = None) -> Keys:
        """The states that a start reaches, perhaps within so many steps, in no order. No transition is kept."""
        self._begun().keeps_graph = False
        self._search(self._depth if depth is None else depth, lambda sizes: sizes.states == self.box)
        return self._begun().store.states.found

    def reached_at(self, step: int) -> Keys:
        """The states of one step, where the dynamics read it. Steps are quickest asked for in order."""
        if self._begun().depth > step:
            self.release()
        found = self.reachable(step)
        return found[self._begun().sizes.states_expanded :]

    def release(self) -> None:
        self._found = None

    def _begun(self) -> Exploration:
        if self._found is None:
            all_keys = self._all_keys() if self.program.start is None else None
            plans = self._code.plans(dense_numbering=all_keys is not None and len(all_keys) == self.box)
            self._found = self._exploration(self._code.successors(plans, self._names), all_keys)
        return self._found

    def _search(self, depth: int, is_enough: Callable[[Sizes], bool] = lambda _: False) -> bool:
        """Search the states, and tell whether the search finished. A search that meets an error is dropped."""
        found = self._begun()
        self.release()
        with progress.timed("searching from the start" if found.is_from_start else "expanding every state"):
            status = found.run(depth, is_enough)
        if status != FAULT:
            self._found = found
            return status == bfs.DONE
        functions, all_keys = found.functions, None if found.is_from_start else found.store.states.found
        del found
        traced = self._traced(functions, all_keys)
        if (state := traced.faulty_state()) is None:
            raise start_fault(self.program, self.limits)
        raise self._witness(traced, state).fault_in_step()

    def _exploration(self, functions: SuccessorFunctions, all_keys: Keys | None) -> Exploration:
        if all_keys is not None and len(all_keys) >= self.tuning.many_states and functions.is_flat:
            return PiecewiseExploration(functions, self.limits, self.tuning, all_keys)
        return Exploration(functions, self.limits, self.tuning, all_keys)

    def _deferred(self, plans: Sequence[Plan], keys: Keys) -> Rewards:
        """Expands the model's states again, for the terms that were left out."""
        names = deferred_terms(self.program)
        with gc_paused(), self._code.running(self.program), progress.timed("counting the events of each choice"):
            found = self._exploration(self._code.successors(plans, names), keys)
            found.run(-1)
            finalized = finalize(found, self.tuning)
        totals = dict(zip(found.functions.structures, finalized.rewards, strict=True))
        return rewards_of(totals, names, len(finalized.label))

    def _finalize(self, found: Exploration) -> Finalized:
        sizes = found.sizes
        counts = sizes.states, sizes.choices, sizes.entries
        with progress.timed("ordering %d states, %d choices and %d entries", *counts):
            return finalize(found, self.tuning)

    def _traced(self, functions: SuccessorFunctions, all_keys: Keys | None) -> Exploration:
        """Searches again for a fault, which spares every sound model from keeping its paths."""
        found = Exploration(functions, self.limits, self.tuning, all_keys, traced=True)
        found.run(self._depth)
        return found

    def _may_fill_box(self, sizes: Sizes) -> bool:
        """Tell whether a search from the start has long rows, and has found a large share of all possible states."""
        program, tuning = self.program, self.tuning
        is_long = sizes.entries > max(tuning.many_entries, tuning.long_row * sizes.choices)
        is_open = (
            program.start is not None
            and not (program.obstacles or program.splitting)
            and program.objective.horizon is None
        )
        return is_open and is_long and sizes.states > int(tuning.found_share_of_box * min(self.box, 2**62))

    def _over_box(self) -> Compiled | None:
        """Shares rows, which needs every state numbered beforehand. That is right only if the start reaches all."""
        plans = self._code.plans(dense_numbering=True)
        if not shares_rows(plans):
            return None
        with suppress(MdpError):  # it may be about a state that cannot be reached
            found = Exploration(self._code.successors(plans, self._names), self.limits, self.tuning, self._all_keys())
            with progress.timed("expanding every state, in case the start reaches all"):
                if found.run(self._depth) != bfs.DONE:
                    return None
            keys, probabilities = self.start()
            start = keys[:, 0].astype(np.int64), probabilities
            finalized = self._finalize(found)
            if reaches_all(finalized.graph, len(finalized.keys), start[0]):
                return self._finish(found.functions, replace(finalized, start=start))
        return None

    def _states(self, keys: Keys) -> StateTable:
        return StateTable(tuple(self.dynamics.keys.variables), self.program.symbols, keys)

    def _all_keys(self) -> Keys:
        """Every combination of values that is no obstacle."""
        program, box = self.program, self.dynamics.keys.packing.box
        span = max(
            zip(program.variables, program.variable_spans, strict=True),
            key=lambda each: each[0].size,
            default=(0, None),
        )[1]
        if box > min(self.limits.states, SMALL_BOX):
            count = f"{box:,}" if box < 10**15 else f"about 1e{round(box.bit_length() * np.log10(2) - 0.3)}"
            hint = "with `start`, only the states that can be reached are built"
            limits = self.limits if box > self.limits.states else Limits(states=SMALL_BOX)
            raise limits.refusal("states", f"the variables have {count} combinations of values", span, hint)
        MemoryBudget(self.limits).require(box * _BYTES_OF_A_STATE, f"has {box:,} states")
        keys = np.arange(box, dtype=np.uint64)[:, None]
        if not program.obstacles:
            return keys
        blocked, faulted = self._code.obstacles(keys)
        if faulted.any():
            Witness(program, self.limits, self._states(keys), int(faulted.argmax())).replay_obstacles()
        if blocked.all():
            raise SpecError(Diagnostic("no-states", program.obstacles[0].span, "every state is an obstacle"))
        return keys[~blocked]

    def _witness(self, traced: Exploration, state: int) -> Witness:
        """Prepare to replay the state that has this number in the search."""
        store = traced.store
        states = self._states(store.states.found)
        of_choice = store.choices.label[: traced.sizes.choices].copy()
        actions = action_table(self.dynamics, store.labels.found, of_choice)
        witness = Witness(self.program, self.limits, states, state)
        witness.follow(traced.path_to(state), states, actions)
        return witness

    def _finish(self, functions: SuccessorFunctions, finalized: Finalized) -> Compiled:
        program, keys = self.program, finalized.keys
        stops = self._code.terminal_values(keys)

        def witness(state: int) -> Witness:
            again = self._traced(functions, keys if program.start is None else None)
            return self._witness(again, int((again.store.states.found == keys[state]).all(axis=1).argmax()))

        if stops.faulted.any() and program.finals and program.start is not None and not program.time_expanded:
            # `final` faults only in a state where the horizon can run out, and only the steps show which those are.
            return build(replace(program, time_expanded=True), self.limits, self.tuning)
        if stops.faulted.any():
            raise witness(int(stops.faulted.argmax())).fault_at_rest()
        for amounts in finalized.rewards:
            if not (finite := np.isfinite(amounts)).all():
                raise witness(int(finalized.graph.first.searchsorted(finite.argmin(), "right")) - 1).fault_in_step()
        totals = dict(zip(functions.structures, finalized.rewards, strict=True))
        rewards = rewards_of(totals, self._names, len(finalized.label))
        levels = [Level(*(rewards.pop(path_term(figure, level)) for figure in FIGURES)) for level in self._levels]
        of_paths = {term: rewards.pop(term) for term in path_terms(self.dynamics.program)}
        unexplored = ~(finalized.expanded | stops.stopped)
        tensors = Tensors(
            finalized.graph,
            len(keys),
            finalized.layers,
            rewards[None],
            stops.terminal_value[None],
            criterion_of(program.objective, program.time_expanded),
            stops.goal if program.objective.goal else None,
            stops.final_value.get(None),
            unexplored if unexplored.any() else None,
            timing_of(program, rewards, None),
            endless_of(program, rewards, None),
        )
        plans = functions.plans

        def measures_of(found: Rewards) -> dict[str, Measure]:
            return {
                name: Measure(
                    amounts,
                    stops.terminal_value[name],
                    stops.final_value.get(name),
                    timing_of(program, rewards, name),
                    endless_of(program, rewards, name),
                )
                for name, amounts in found.items()
                if name is not None
            }

        measures: Mapping[str, Measure] = measures_of(rewards)
        if deferred_terms(program):
            measures = Measures(program.terms, measures, lambda: measures_of(self._deferred(plans, keys)))
        actions = action_table(self.dynamics, finalized.labels, finalized.label)
        offered = [family.count > 0 for family in actions.families]
        warnings = tuple(lints(self.dynamics.program, Observed(offered, functions.probes.events(), stops.reached)))
        compiled = Compiled(
            tensors, self._states(keys), actions, finalized.start, measures, program.time_expanded, warnings
        )
        if program.splitting:
            return with_waits_settled(compiled, program, self.limits)
        if program.hidden:
            return with_observations(compiled, program, of_paths)
        if not program.is_game:
            return compiled
        opponent, faulted = self._code.opponent(keys) if program.opponent else np.zeros((2, len(keys)), np.bool_)
        if (faulted := faulted & ~tensors.is_terminal).any():
            raise witness(int(faulted.argmax())).fault_in_step()
        game = Game(opponent & ~tensors.is_terminal, nature_helps=program.nature_helps, has_clock=program.time_expanded)
        compiled = replace(compiled, game=game)
        return with_nature(compiled, levels) if program.has_intervals else compiled


def criterion_of(objective: Objective, time_expanded: bool) -> Criterion:
    maximize, horizon = objective.sense != "minimize", None if time_expanded else objective.horizon
    if objective.noun == "probability":
        return Criterion("safety" if objective.is_safety else "probability", maximize, horizon=horizon)
    if objective.goal:
        return Criterion("until", maximize, missed=np.inf if objective.noun == "cost" else -np.inf)
    if objective.average:
        return Criterion("average", maximize)
    return Criterion(
        "total", maximize, objective.discount, horizon, complement=objective.complement, logit=objective.logit
    )
