"""Lowers each strict operator to two terms: a value that never traps, and the condition under which it faults."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mdpspec.builder.codegen.callbacks import HostCalls
from mdpspec.builder.symbolic.term import Primitive, Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.ir import interval_analysis as ranges
from mdpspec.ir import operators
from mdpspec.ir.expressions import Operator
from mdpspec.ir.interval_analysis import LARGEST, ROUNDING, SMALLEST

_MULTIPLIED_OUT = 8  # the largest constant power that is expanded into multiplications
_OVERFLOWS: dict[Operator, Primitive] = {"add": "add overflows", "sub": "sub overflows", "mul": "mul overflows"}


class Arithmetic:
    def __init__(self, terms: Terms, host_calls: HostCalls) -> None:
        self.terms, self.host_calls = terms, host_calls

    def apply(self, operator: Operator, real: bool, parts: Sequence[Term]) -> tuple[Term, Term]:
        terms, first, last = self.terms, parts[0], parts[-1]
        if all(part.is_constant for part in parts):
            try:
                return terms.constant(operators.apply(operator, real, [p.value for p in parts], None)), terms.false
            except operators.Fault:
                return terms.zero_like(real), terms.true
        match operator:
            case "lt":
                return terms.less(first, last), terms.false
            case "le":
                return terms.at_most(first, last), terms.false
            case "eq":
                return terms.equal(first, last), terms.false
            case "ne":
                return terms.negate(terms.equal(first, last)), terms.false
            case "not":
                return terms.negate(first), terms.false
            case "min" | "max":
                return terms.extreme(operator, parts), terms.false
            case "real":
                return terms.to_real(first), terms.false
            case "floor" | "ceil" | "round":
                fits = terms.within(first, float(SMALLEST), math.nextafter(2.0**63, 0))
                return terms.operator(operator, parts, False), terms.negate(fits)
        return self._real(operator, parts) if real else self._integer(operator, parts)

    def _real(self, operator: Operator, parts: Sequence[Term]) -> tuple[Term, Term]:
        terms, first, last = self.terms, parts[0], parts[-1]
        match operator:
            case "net":
                return self._net(parts), terms.false
            case "add" | "sub" | "mul" | "neg" | "abs" | "exp" | "expm1" | "sin" | "cos" | "tan":
                return terms.operator(operator, parts, True), terms.false
            case "normal_cdf":
                scaled = terms.times(first, terms.constant(-math.sqrt(0.5)))
                return terms.times(terms.make("erfc", (scaled,), True, (0.0, 2.0)), terms.constant(0.5)), terms.false
            case "div":
                return terms.operator(operator, parts, True), terms.equal(last, terms.zero)
            case "floordiv" | "mod":
                return self._divided(operator, first, last), terms.equal(last, terms.zero)
            case "sqrt":
                return terms.operator(operator, parts, True), terms.less(first, terms.zero)
            case "log":
                return terms.operator(operator, parts, True), terms.at_most(first, terms.zero)
            case "pow":
                whole = terms.true if last.op == "real" else terms.equal(self._floor(last), last)
                root_of_negative = terms.all([terms.less(first, terms.zero), terms.negate(whole)])
                over_zero = terms.all([terms.equal(first, terms.zero), terms.less(last, terms.zero)])
                return terms.operator(operator, parts, True), terms.any([root_of_negative, over_zero])
        return self._in_python(operator, True, parts)

    def _in_python(self, operator: Operator, real: bool, parts: Sequence[Term]) -> tuple[Term, Term]:
        """Evaluate a rare operator by calling the interpreter's own definition of it."""
        return self.host_calls.value(operator, lambda *values: operators.apply(operator, real, values), parts, real)

    def _net(self, parts: Sequence[Term]) -> Term:
        terms = self.terms
        total = terms.add_reals(parts)
        if all(part.low >= 0 for part in parts) or all(part.high <= 0 for part in parts):
            return total
        sizes = terms.add_reals(terms.operator("abs", (part,), True) for part in parts)
        size = terms.operator("abs", (total,), True)
        small = terms.at_most(size, terms.times(terms.constant(ROUNDING), sizes))
        noise = terms.all([small, terms.less(size, terms.constant(math.inf))])
        return terms.make("net", (noise, total), True, (min(total.low, 0.0), max(total.high, 0.0)))

    def _floor(self, term: Term) -> Term:
        if term.is_constant and math.isfinite(term.value):
            return self.terms.constant(float(math.floor(term.value)))
        return self.terms.make("whole", (term,), True, ranges.ANY_REAL)

    def _divided(self, operator: Operator, top: Term, bottom: Term) -> Term:
        """Lower `//` or `%` of reals. The quotient is derived from the remainder, so that they agree as in Python."""
        terms = self.terms
        rest = terms.make("remainder", (top, bottom), True, ranges.ANY_REAL)
        signs_agree = terms.equal(terms.less(rest, terms.zero), terms.less(bottom, terms.zero))
        right = terms.any([terms.equal(rest, terms.zero), signs_agree])
        if operator == "mod":
            return terms.select(right, rest, terms.add_reals([rest, bottom]))
        quotient = terms.operator("div", (terms.operator("sub", (top, rest), True), bottom), True)
        quotient = terms.select(right, quotient, terms.add_reals([quotient, terms.constant(-1.0)]))
        whole = self._floor(quotient)
        short = terms.less(terms.constant(0.5), terms.operator("sub", (quotient, whole), True))
        return terms.select(short, terms.add_reals([whole, terms.one]), whole)

    def _integer(self, operator: Operator, parts: Sequence[Term]) -> tuple[Term, Term]:
        terms, first, last = self.terms, parts[0], parts[-1]
        match operator:
            case "add" if not _may_overflow("add", [(min(p.low, 0), max(p.high, 0)) for p in parts]):
                return terms.sum((1, part) for part in parts), terms.false
            case "add" | "sub" | "mul":
                return self._checked(operator, parts)
            case "neg":
                return self._checked("sub", [terms.int_zero, first])
            case "abs":
                negated, fault = self._integer("neg", parts)
                return terms.extreme("max", [terms.extreme("max", [first, negated]), terms.int_zero]), fault
            case "floordiv" | "mod":
                by_zero = terms.equal(last, terms.int_zero)
                too_large = terms.all(
                    [terms.equal(first, terms.constant(SMALLEST)), terms.equal(last, terms.constant(-1))]
                )
                divisor = terms.select(terms.any([by_zero, too_large]), terms.int_one, last)
                value = terms.operator(operator, (first, divisor), False)
                return value, by_zero if operator == "mod" else terms.any([by_zero, too_large])
            case "pow" if last.is_constant and 0 < last.value <= _MULTIPLIED_OUT:
                return self._integer("mul", [first] * int(last.value))
        value, fault = self._in_python(operator, False, parts)
        return terms.clamp(value, *ranges.bounds(operator, False, [part.bounds for part in parts])), fault

    def _checked(self, operator: Operator, parts: Sequence[Term]) -> tuple[Term, Term]:
        terms, value, faults = self.terms, parts[0], []
        for part in parts[1:]:
            if _may_overflow(operator, [value.bounds, part.bounds]):
                faults.append(terms.make(_OVERFLOWS[operator], (value, part), False, (0, 1)))
            sign = 1 if operator == "add" else -1
            value = terms.times(value, part) if operator == "mul" else terms.sum([(1, value), (sign, part)])
        return value, terms.any(faults)


def _may_overflow(operator: Operator, operands: Sequence[ranges.Bounds]) -> bool:
    low, high = ranges.unchecked_bounds(operator, False, operands)
    return low < SMALLEST or high > LARGEST
