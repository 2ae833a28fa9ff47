"""The partial evaluator. It evaluates an expression by folding constants, inlining functions and unrolling loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, assert_never

from mdpspec.check.builtins import distribution_queries as readings
from mdpspec.check.builtins import distributions, functions, intervals, reals, signatures
from mdpspec.check.context import Context
from mdpspec.check.diagnose import static_errors, time_errors
from mdpspec.check.diagnose.symbol_domains import check_domains
from mdpspec.check.lower.state_variables import StateEnvironment
from mdpspec.check.partial_eval import lists, operators, table_passes
from mdpspec.check.partial_eval.destructuring import bind
from mdpspec.check.partial_eval.dynamic_select import branch, collection, masked, pool_of, written_out
from mdpspec.check.partial_eval.indexing import as_keys, index
from mdpspec.check.partial_eval.loop_costs import LoopCosts
from mdpspec.check.partial_eval.rounding_error import without_history
from mdpspec.check.partial_eval.scalars import (
    all_of,
    any_of,
    calculate,
    expect,
    is_unsettled,
    multiply,
    negate,
    operate,
    widen,
)
from mdpspec.check.partial_eval.values import (
    UNKNOWN,
    Act,
    Collection,
    Entries,
    Faulting,
    Move,
    Pool,
    Residual,
    Scope,
    Symbol,
    Value,
    as_number,
    is_constant,
    known,
    leaves,
    masks_of,
    sort_of,
)
from mdpspec.check.resolve.free_names import root_of
from mdpspec.check.resolve.symbol_table import Named, is_function, parameters_of
from mdpspec.diagnostics import LimitError, Span, SpecError
from mdpspec.ir.expressions import Apply
from mdpspec.ir.program import TIME
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast.statements import For

# In loops with more iterations, the origins of constants are dropped, since they would take too much memory.
_MOST_REMEMBERED = 200_000


class Evaluator:
    """Evaluates expressions in one state environment, such as `start` or a step.

    A mistake is reported to the context, and the expression's value is then `UNKNOWN`.
    """

    def __init__(self, context: Context, environment: StateEnvironment, constants: dict[Any, Value]) -> None:
        self.context = context
        self.environment = environment
        self.constants = constants  # the definitions that read no state, which all evaluators share
        self.primes_read = 0
        self.declare: Callable[[Named], Value] = lambda _: UNKNOWN  # evaluates a `param`, `table` or `state`
        self.ask: Callable[[syntax.Call, Scope], Value] = lambda *_: UNKNOWN  # answers `value`, `q` and `best`
        self._names = context.names
        self._budget = context.budget
        self.costs = LoopCosts(self.value, context.names.states, context.budget)

    def value(self, node: syntax.Expression, scope: Scope) -> Value:
        if node.kind == "constant":
            return self.context.symbols[node.value] if isinstance(node.value, str) else node.value
        if node.kind == "name" and node.name in scope:
            if self.context.keeps_values:
                self.context.see(node.span, scope[node.name])
            return scope[node.name]
        try:
            value = self._evaluate(node, scope)
        except SpecError as error:
            self.context.recover(error, node.span)
            return UNKNOWN
        if type(value) is Residual and node.kind != "name":
            picks = value.expression if node.kind == "index" else None
            self._budget.charge(len(picks.operands) if isinstance(picks, Apply) else 1, node.span)
        return value

    def typed(self, node: syntax.Expression, scope: Scope, wanted: str, role: str) -> Value:
        """Evaluate an expression, and check that its value fits the sort `wanted`."""
        return self._checked(self.value(node, scope), wanted, role, node.span)

    def ends(self, node: syntax.Expression, scope: Scope) -> intervals.Ends:
        """Evaluate a probability that may be an interval. Return both ends of `A..B`, or else the one value twice."""
        if node.kind == "range" and not node.by:
            return intervals.Ends(self.value(node.low, scope), self.value(node.high, scope))
        return intervals.Ends(value := self.value(node, scope), value)

    def _checked(self, value: Value, wanted: str, role: str, span: Span | None) -> Value:
        try:
            return expect(value, wanted, role, span)
        except SpecError as error:
            self.context.recover(error, span)
            return UNKNOWN

    def condition(self, node: syntax.Expression | None, scope: Scope) -> Value:
        return True if node is None else self.typed(node, scope, "bool", "a condition")

    def source(
        self,
        node: syntax.Expression,
        scope: Scope,
        role: str,
        target: Sequence[str] = (),
        tests: Sequence[syntax.Expression] = (),
    ) -> Collection | Faulting:
        """Evaluate a collection, possibly leaving out some members that would fail `tests`.

        `target` holds the names by which the tests refer to the parts of a member.
        """
        source = as_keys(collection(self.value(node, scope), role, node.span))
        return self.context.joins.narrow(source, target, tests, lambda part: self.value(part, scope))

    def members(self, loop: syntax.Loop | For, scope: Scope, tests: Sequence[syntax.Expression] = ()) -> Entries:
        """List the members that a loop iterates over.

        If the collection faults, the result has one entry, whose mask is that fault.
        """
        node, parts = loop.source, loop.target.items if loop.target.kind == "tuple" else [loop.target]
        target = [part.name for part in parts if part.kind == "name"]
        source = self.source(
            node, scope, "what a loop goes through", target, tests if len(target) == len(parts) else ()
        )
        if isinstance(source, Faulting):
            return Entries(Pool([source]), masks=Pool([source]))
        return written_out(source, self._budget, node.span)

    def defined(self, name: str) -> Value:
        """Return the value of a top-level name.

        Its dependencies are evaluated first, so a long chain of lets does not need a deep stack.
        """
        memo = self._memo(name)
        if name not in memo:
            with self._budget.repeating(1):
                for each in self._names.dependencies.in_order(name, lambda needed: needed in self._memo(needed)):
                    value = self._memo(each)[each] = self._define(each)
                    self.context.see(self._names.declared[each].name.span, value)
        return self._memo(name)[name]

    def apply(self, name: str, arguments: Sequence[Value], span: Span | None) -> Value:
        """Evaluate a call of one of the spec's functions. Calls with the same arguments share one result."""
        if name in self._names.broken:
            return UNKNOWN
        memo, key = self._memo(name), (name, *map(_identity, arguments))
        if key not in memo:
            node = self._names.declared[name]
            assert is_function(node)
            with self._budget.calling(span):
                result = self.value(node.value, dict(zip(parameters_of(node), arguments, strict=True)))
            # Keep the arguments alive, or another object could reuse the `id` of one of them.
            memo[key] = result, tuple(arguments)
        return known(memo[key], tuple)[0]

    def _evaluate(self, node: syntax.Expression, scope: Scope) -> Value:
        match node.kind:
            case "name":
                return self._name(node)
            case "arithmetic":
                return self._arithmetic(node, scope)
            case "comparison":
                return self._comparison(node, scope)
            case "logic":
                return self._logic(node, scope)
            case "index":
                return self._index(node, scope)
            case "call":
                return self._call(node, scope)
            case "unary":
                return self._unary(node, scope)
            case "conditional":
                return self._conditional(node, scope)
            case "range":
                return self._range(node, scope)
            case "tuple" | "list" | "braces":
                return self._tuple(node, scope) if node.kind == "tuple" else self._list(node, scope)
            case "map":
                return self._map(node, scope)
            case "comprehension":
                has_ranges = node.key is not None and is_interval(node.value)
                return self._map_of_ranges(node, scope) if has_ranges else self._comprehension(node, scope)
            case "column":
                return operators.column(self.value(node.target, scope), node.name)
            case "bool":
                return Entries(Pool([False, True]))
            case "constant":
                return self.value(node, scope)
            case _:
                assert_never(node)

    def _memo(self, name: str) -> dict[Any, Value]:
        reads = self._names.reads.get(name)
        return self.environment.memo(reads) if reads and self._names.declared[name].kind != "state" else self.constants

    def _define(self, name: str) -> Value:
        node = self._names.declared[name]
        if name in self._names.broken or is_function(node):
            return UNKNOWN
        if node.kind in ("let", "policy"):
            return self.value(node.value, {})
        with self.context.reporting(node.span):
            return self.declare(node)
        return UNKNOWN

    def _name(self, node: syntax.Name) -> Value:
        name = node.name
        declaration = self._names.declared.get(name)
        if declaration is None:
            if name in self._names.symbols:
                return self.context.symbols[name]
            if name == TIME and name in self.environment.implicit:
                raise time_errors.smooth_clock(node.span)
            return self.environment.implicit.get(name, signatures.CONSTANTS.get(name, UNKNOWN))
        if name in self._names.broken:
            return UNKNOWN
        if declaration.kind == "state":
            self.primes_read += node.primed
            self.defined(name)
            return (
                self.environment.read(name, node.primed, node.span)
                if name in self.environment.layout.states
                else UNKNOWN
            )
        if declaration.kind == "action" or is_function(declaration):
            if (parameters := parameters_of(declaration)) or declaration.kind != "action":
                raise SpecError(static_errors.not_called(name, parameters, node.span))
            return Act((Move(True, name, (), node.span),))
        self._note_primes(name)
        return self.defined(name)

    def _note_primes(self, name: str) -> None:
        self.primes_read += "prime" in self._names.reads.get(name, ())

    def _unary(self, node: syntax.Unary, scope: Scope) -> Value:
        if node.operator == "not":
            return negate(self.typed(node.operand, scope, "bool", "what follows `not`"))
        operand = self.typed(node.operand, scope, "real", f"what follows `{node.operator}`")
        return calculate("neg", [operand], node.span) if node.operator == "-" else widen(operand, "int")

    def _arithmetic(self, node: syntax.Arithmetic, scope: Scope) -> Value:
        signs = (node.operators[0], *node.operators)
        operands = [self.value(operand, scope) for operand in node.operands]
        if node.operators[0] == "+" and "-" not in node.operators and lists.are_joined(operands):
            return lists.join(operands, [operand.span for operand in node.operands], node.span, self._budget)
        operands = [
            self._checked(value, "real", f"each side of `{sign}`", operand.span)
            for sign, value, operand in zip(signs, operands, node.operands, strict=True)
        ]
        return operators.arithmetic(node.operators, operands, node.span)

    def _comparison(self, node: syntax.Comparison, scope: Scope) -> Value:
        operands = self._compared(node, scope)
        truths = []
        for place, operator in enumerate(node.operators):
            truths.append(operators.relation(operator, operands[place], operands[place + 1]))
            one, other = node.operands[place : place + 2]
            check_domains(operator, one, other, self.environment.layout, partial(self._written_symbol, scope=scope))
        return all_of(truths)

    def _compared(self, node: syntax.Comparison, scope: Scope) -> list[Value]:
        """Evaluate the operands. A clock that stands between constants is noted, and may then be read."""
        clocks = [self._clock_named(operand, scope) for operand in node.operands]
        values = [
            UNKNOWN if clock else self.value(each, scope) for clock, each in zip(clocks, node.operands, strict=True)
        ]
        for place, (clock, operand) in enumerate(zip(clocks, node.operands, strict=True)):
            sides = [
                (node.operators[min(place, other)], other)
                for other in (place - 1, place + 1)
                if clock and 0 <= other < len(values)
            ]
            if clock and all(_is_number(values[other]) and "in" not in operator for operator, other in sides):
                readings = self.context.clocks[clock]
                readings.compared_at.add(operand.span)
                for operator, other in sides:
                    readings.note_comparison(operator, place < other, float(as_number(values[other])))
                values[place] = self.environment.implicit.get(f"compared {clock}", self.environment.implicit[clock])
            elif clock:
                values[place] = self.value(operand, scope)
        return values

    def _clock_named(self, node: syntax.Expression, scope: Scope) -> str | None:
        """Return "step" or "time" if the node is that built-in name, and it has a value here."""
        if node.kind != "name" or node.name not in self.context.clocks or node.name not in self.environment.implicit:
            return None
        is_own = node.name in scope or node.name in self._names.declared or node.name in self._names.symbols
        return None if is_own else node.name

    def _periods_passed(self, node: syntax.Expression, scope: Scope) -> Value | None:
        """Evaluate the argument of `floor(time)` or `floor(time / C)`. Return None for any other argument."""
        is_quotient = node.kind == "arithmetic" and node.operators == ("/",)
        clock, *divisors = node.operands if node.kind == "arithmetic" and is_quotient else [node]
        if self._clock_named(clock, scope) != TIME:
            return None
        period = self.value(divisors[0], scope) if divisors else 1
        if not (_is_number(period) and as_number(period) > 0):
            raise time_errors.smooth_clock(clock.span)
        self.context.clocks[TIME].periods.setdefault(float(as_number(period)), node.span)
        # At a moment that is a multiple of the period, rounding must not put the quotient just below it.
        scale = (1 + 1e-13) / as_number(period)
        return multiply([self.environment.implicit[TIME], scale], node.span)

    def _written_symbol(self, node: syntax.Expression, scope: Scope) -> Symbol | None:
        """Return the symbol that a quoted text or a top-level name stands for, and None for any other expression.

        Such a symbol is the same in every iteration of every loop.
        """
        fixed = node.kind == "constant" or (node.kind == "name" and node.name not in scope)
        value = self.value(node, scope) if fixed else None
        return value if type(value) is Symbol else None

    def _logic(self, node: syntax.Logic, scope: Scope) -> Value:
        truths = [self.typed(operand, scope, "bool", f"each side of `{node.operator}`") for operand in node.operands]
        return all_of(truths) if node.operator == "and" else any_of(truths)

    def _conditional(self, node: syntax.Conditional, scope: Scope) -> Value:
        conditions = [self.condition(condition, scope) for condition, _ in node.branches]
        options, decided = [], False
        for condition, option in zip(
            [*conditions, True], [*(each for _, each in node.branches), node.otherwise], strict=True
        ):
            options.append(
                self._only_checked(option, scope) if decided or condition is False else self.value(option, scope)
            )
            decided = decided or condition is True
        return branch(conditions, options)

    def _only_checked(self, node: syntax.Expression, scope: Scope) -> Value:
        with suppress(LimitError):  # This branch never runs, so its size is no reason to refuse the spec.
            return self.value(node, scope)
        return UNKNOWN

    def _range(self, node: syntax.Range, scope: Scope) -> Value:
        low, high = (self.value(end, scope) for end in (node.low, node.high))
        by = self.typed(node.by, scope, "real", "what follows `by`") if node.by else 1
        for end, written in ((low, node.low), (high, node.high)):
            if sort_of(end) == "real" and not node.by:
                raise static_errors.range_of_reals(written.span)
            expect(end, "real" if node.by else "int", "each end of a range", written.span)
        if "real" in map(sort_of, (low, high, by)):
            return reals.real_range(low, high, by, node.span, self._budget)
        return operators.interval(low, high, by, node.span, self._budget)

    def _tuple(self, node: syntax.Items, scope: Scope) -> tuple[Value, ...]:
        parts = tuple([self.value(item, scope) for item in node.items])
        if tuple in map(type, parts):
            self._budget.charge(len(list(leaves(parts))), node.span)
        return parts

    def _list(self, node: syntax.Items, scope: Scope) -> Entries:
        self.context.causes.note_list(node)
        return self._entries((), [self.value(item, scope) for item in node.items], None, node.span)

    def _map(self, node: syntax.Map, scope: Scope) -> Value:
        keys = [self.value(key, scope) for key, _ in node.entries]
        if any(is_interval(value) for _, value in node.entries):
            ends = [self.ends(value, scope) for _, value in node.entries]
            if _has_reals(ends) or not all(
                is_interval(value) or isinstance(each.low, Collection | Faulting)
                for (_, value), each in zip(node.entries, ends, strict=True)
            ):
                return intervals.between(pool_of(keys), ends, None, node.span)
        entries = self._entries((), keys, [self.value(value, scope) for _, value in node.entries], node.span)
        entries.written = () if scope else [key.span for key, _ in node.entries]
        self.context.causes.note_map(node, entries)
        return entries

    def _map_of_ranges(self, node: syntax.Comprehension, scope: Scope) -> Value:
        """Evaluate `{KEY: A..B for ...}`, which has intervals of probabilities if any of the ends is a real."""
        assert node.key
        masks, keys, ends, inner = [], [], [], dict(scope)
        self.costs.foresee(node, scope, "")
        for mask in self._rounds(node.loops, inner, True, []):
            if mask is not False:
                masks.append(mask)
                keys.append(self.value(node.key, inner))
                ends.append(self.ends(node.value, inner))
        if not _has_reals(ends):
            return self._comprehension(node, scope)
        return intervals.between(pool_of(keys), ends, masks_of(masks), node.span)

    def _entries(
        self, masks: Sequence[Value], keys: Sequence[Value], values: Sequence[Value] | None, span: Span | None
    ) -> Entries:
        entries = Entries(pool_of(keys), None if values is None else pool_of(values), masks_of(masks), span)
        self._budget.check_size(entries.weight, span)
        return entries

    def _comprehension(self, node: syntax.Comprehension, scope: Scope, reader: str = "") -> Entries:
        """Evaluate a list or map comprehension.

        `reader` names the built-in function that takes the result. For `argmin` and `argmax`, the result is a map whose
        keys are the values of the loop variables.
        """
        labelled = reader in ("argmin", "argmax")
        if not labelled and (extract := table_passes.extract(node, scope, self.value, self.context)):
            return extract
        self.costs.foresee(node, scope, reader)
        masks, keys, values, scope = [], [], [], dict(scope)
        for place, mask in enumerate(self._rounds(node.loops, scope, True, [node.value] if reader == "any" else [])):
            if mask is False and place:
                continue
            # The first iteration is evaluated even if it is left out, so that its types are checked.
            value = self.value(node.value, scope)
            if self._budget.rounds > _MOST_REMEMBERED:
                value = without_history(value)
            key = self._label(node, scope) if labelled else self.value(node.key, scope) if node.key else UNKNOWN
            if mask is not False:
                masks.append(mask)
                keys.append(key)
                values.append(value)
        if labelled or node.key:
            return self._entries(masks, keys, values, node.span)
        return self._entries(masks, values, None, node.span)

    def _label(self, node: syntax.Comprehension, scope: Scope) -> Value:
        labels = tuple(self.value(loop.target, scope) for loop in node.loops)
        return labels if labels[1:] else labels[0]

    def _rounds(
        self, loops: Sequence[syntax.Loop], scope: Scope, outer: Value, wanted: Sequence[syntax.Expression]
    ) -> Iterator[Value]:
        """Bind the loop variables in `scope` for each iteration in turn, and yield that iteration's mask.

        Iterations that would fail the tests in `wanted` may be skipped.
        """
        loop = loops[0]
        members = self.members(loop, scope, (*loop.conditions, *(() if loops[1:] else wanted)))
        with self._budget.repeating(self._budget.rounds * len(members.keys)):
            for place, (there, member) in enumerate(masked(members) if members.keys.items else [(False, UNKNOWN)]):
                bind(loop.target, member, scope)
                mask = all_of([outer, there, *[self.condition(each, scope) for each in loop.conditions]])
                if not loops[1:]:
                    yield mask
                elif mask is not False or not place:
                    yield from self._rounds(loops[1:], scope, mask, wanted)

    def _index(self, node: syntax.Index, scope: Scope) -> Value:
        target, root = self.value(node.target, scope), root_of(node)
        name = f"`{root.name}`" if root.kind == "name" else "the collection"
        name = name if root is node.target else f"this entry of {name}"
        return index(target, [self.value(key, scope) for key in node.indices], name, node.span)

    def _call(self, node: syntax.Call, scope: Scope) -> Value:
        name, callee = node.function.text, self._names.callees.get(id(node))
        if callee == "query":
            return self.ask(node, scope)
        first = node.arguments[0] if len(node.arguments) == 1 else None
        if (
            callee == "builtin"
            and name in signatures.ON_COLLECTIONS
            and first
            and first.kind == "comprehension"
            and not first.key
        ):
            for column in (loop.source for loop in first.loops[:1] if loop.source.kind == "column"):
                functions.expect_rows(name, self.value(column, scope), column.span)
            entries = self._comprehension(first, scope, name)
            if name in ("argmin", "argmax"):
                return functions.first_best(name, entries, node.span)
            return functions.call_on_collection(name, entries, node.span, self._budget)
        if callee == "builtin" and name == "bernoulli" and first and is_interval(first):
            return intervals.bernoulli(self.ends(first, scope), node.span)
        if (
            callee == "builtin"
            and name == "floor"
            and first
            and (passed := self._periods_passed(first, scope)) is not None
        ):
            return operate("floor", "int", [passed], node.span)
        arguments = [self.value(argument, scope) for argument in node.arguments]
        if callee == "function":
            self._note_primes(name)
            return self.apply(name, arguments, node.span)
        if callee == "action":
            return Act((Move(True, name, tuple(arguments), node.span),))
        return self._builtin(name, arguments, node.span) if callee else UNKNOWN

    def _builtin(self, name: str, arguments: Sequence[Value], span: Span | None) -> Value:
        if name in ("perturbed", "estimated"):
            return (intervals.perturbed if name == "perturbed" else intervals.estimated)(
                arguments[0], arguments[1], span
            )
        if name in signatures.DISTRIBUTIONS:
            functions.expect_repeats(name, arguments[0], span)
            return distributions.make_distribution(name, arguments, span, self._budget)
        if name in signatures.OVER_REALS:
            return reals.call(name, arguments, span, self._budget)
        if name in signatures.READINGS:
            functions.expect_repeats(name, arguments[0], span)
            at = arguments[1] if arguments[1:] else 0.0
            return readings.read(name, arguments[0], at, span, self._budget)
        if name in signatures.ON_NUMBERS or arguments[1:]:
            return functions.call_on_numbers(name, arguments, span)
        return functions.call_on_collection(name, arguments[0], span, self._budget)


def is_interval(node: syntax.Expression) -> bool:
    """Tell whether an expression has the form `A..B`, which means an interval when it is used as a probability."""
    return node.kind == "range" and node.by is None


def _has_reals(ends: Sequence[intervals.Ends]) -> bool:
    return any(sort_of(end) == "real" for pair in ends for end in pair)


def _identity(value: Value) -> object:
    if type(value) is tuple:
        return tuple(map(_identity, value))
    # 1, 1.0 and true are equal in Python, and so are 0.0 and -0.0.
    return (type(value), repr(value), is_unsettled(value)) if is_constant(value) else id(value)


def _is_number(value: Value) -> bool:
    return is_constant(value) and sort_of(value) in ("int", "real")
