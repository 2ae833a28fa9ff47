"""Prints a `Spec` as text. Parsing that text gives the same spec, apart from its spans. Comments are not kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import assert_never

from mdpspec.syntax.ast import spec as d
from mdpspec.syntax.ast import statements as s
from mdpspec.syntax.ast.expressions import Comparison, Expression, Index, Items, Word
from mdpspec.syntax.keywords import OBJECTIVE_CLAUSES, is_name
from mdpspec.syntax.printer.expressions import Level, listed, printed, quoted, shows_in
from mdpspec.syntax.printer.layout import WIDTH, Piece, Run, flat, lay_out, tight


def unparse(spec: d.Spec) -> str:
    """Print a spec as text.

    A blank line separates declarations of different kinds, and sets off any declaration that takes several lines.
    """
    lines = [f"mdp {spec.name if is_name(spec.name) else quoted(spec.name)}"]
    last_kind = None
    for declaration in spec.declarations:
        added = _declaration(declaration)
        kind = declaration.kind if len(added) == 1 else None
        lines += added if kind and kind == last_kind else ["", *added]
        last_kind = kind
    return "\n".join(lines) + "\n"


def expression_text(expression: Expression) -> str:
    """Print an expression on one line."""
    return flat(printed(expression))


def objective_text(objective: d.Objective) -> str:
    """Print an objective on one line, without its name."""
    return flat(_objective(objective))


def _declaration(node: d.Declaration) -> list[str]:
    lines = lay_out(_head(node), 0)
    if isinstance(node, d.Start | d.Rule | d.After) or (isinstance(node, d.Action | d.Event) and node.body):
        return _with_body(lines, node.body, 0)
    return lines


def _head(node: d.Declaration) -> Piece:
    """Print the part of a declaration that comes before its body."""
    match node:
        case d.Param():
            default, law = _before_in("=", node.value), _before_in("~", node.law)
            return tight(f"param {node.name.text}", default, law, _clause("in", node.explored))
        case d.Let():
            parameters = "" if node.parameters is None else f"({_names(node.parameters)})"
            return tight(f"let {node.name.text}{parameters} = ", printed(node.value))
        case d.Table():
            sheet = "" if node.sheet is None else f" sheet {quoted(node.sheet)}"
            keys = f"[{_names(node.keys)}]" if node.keys else ""
            return f"table {node.name.text}{keys} from {quoted(node.path)}{sheet}"
        case d.State():
            return tight("hidden state " if node.hidden else "state ", _variable(node, "on" if node.gridded else "in"))
        case d.Start():
            return "start"
        case d.Action():
            return tight(_signature(node), _clause("when", node.when))
        case d.Rule() | d.After():
            return tight(node.kind, _actions(" ", node.actions), _clause("when", node.when))
        case d.Event():
            during = _actions(" during ", node.actions)
            return tight(_signature(node), during, _clause("rate", node.rate), _clause("when", node.when))
        case d.Terminal() | d.Obstacle():
            condition = printed(node.condition) if node.condition else "outside"
            return tight(f"{node.kind} ", condition, tight(" ", _payment(node.payment)) if node.payment else "")
        case s.Payment():
            return _payment(node)
        case d.Opponent():
            return tight("opponent when ", printed(node.condition))
        case d.Nature():
            return f"nature {node.aim}"
        case d.Final():
            return tight("final ", _payment(node.payment))
        case d.Policy():
            return tight(f"policy {node.name.text} {'~' if node.random else '='} ", printed(node.value))
        case d.Property():
            return tight(f"property {node.name.text}: ", printed(node.claim), _clause("when", node.when))
        case d.Show():
            return tight(f"show {node.name.text}: ", printed(node.value), _clause("when", node.when))
        case d.Report():
            return tight(f"report {node.name.text}: ", printed(node.value))
        case d.Objective():
            return tight(f"objective {node.name.text}: " if node.name else "", _objective(node))
        case _:
            assert_never(node)


def _objective(node: d.Objective) -> Piece:
    clauses = [_clause(word, getattr(node, word)) for word in OBJECTIVE_CLAUSES]
    if node.subject_to:
        clauses.append(listed((" subject to ", ""), map(printed, node.subject_to)))
    return tight(f"{node.sense} {'average ' * node.average}{node.noun}", *clauses)


def _variable(node: d.State | d.Argument, keyword: str) -> Piece:
    indices = [printed(index, Level.RANGE if _tests_membership(index) else Level.CONDITIONAL) for index in node.indices]
    if isinstance(node, d.Argument) and node.index_names:
        pairs = zip(node.index_names, node.indices, strict=True)
        indices = [tight(f"{name.text} in ", printed(index, Level.RANGE)) for name, index in pairs]
    return tight(node.name.text, listed("[]", indices) if indices else "", _clause(keyword, node.domain))


def _signature(node: d.Action | d.Event) -> Piece:
    arguments = [_variable(argument, "in") for argument in node.arguments]
    return tight(f"{node.kind} {node.name.text}", listed("()", arguments) if arguments else "")


def _actions(opening: str, actions: Sequence[Word]) -> Piece:
    return listed((opening, ""), [action.text for action in actions]) if actions else ""


def _names(words: Sequence[Word]) -> str:
    return ", ".join(word.text for word in words)


def _clause(keyword: str, expression: Expression | None) -> Piece:
    return tight(f" {keyword} ", printed(expression)) if expression else ""


def _before_in(sign: str, part: Expression | None) -> Piece:
    """Print the default or the distribution of a `param`.

    The expression gets parentheses if it contains an `in`, which would otherwise begin the values to explore.
    """
    return tight(f" {sign} ", printed(part, Level.PRIMARY if shows_in(part) else Level.CONDITIONAL)) if part else ""


def _payment(node: s.Payment) -> Piece:
    opening = f"{node.noun} {node.name.text}: " if node.name else f"{node.noun} "
    amount = tight(opening, printed(node.amount), " per time" * node.per_time)
    return Run("fill", [amount, tight("when ", printed(node.when))]) if node.when else amount


def _target(node: Expression) -> Piece:
    """Print the target of an assignment or a draw.

    An index that tests membership gets parentheses, since a draw would otherwise be parsed as an array of draws.
    """
    match node:
        case Index():
            levels = [Level.RANGE if _tests_membership(index) else Level.CONDITIONAL for index in node.indices]
            return tight(_target(node.target), listed("[]", map(printed, node.indices, levels)))
        case Items():
            return listed("()", map(_target, node.items))
    return printed(node)


def _tests_membership(node: Expression) -> bool:
    return isinstance(node, Comparison) and node.operators == ("in",)


def _statement(node: s.Statement, indent: int) -> list[str]:
    match node:
        case s.Assign():
            target = tight("let " if node.kind == "local" else "", _target(node.target))
            return lay_out(tight(target, " ~ " if node.kind == "draw" else " = ", printed(node.value)), indent)
        case s.DrawArray():
            loops = [tight(printed(loop.target), " in ", printed(loop.source, Level.RANGE)) for loop in node.loops]
            return lay_out(tight(printed(node.target), listed("[]", loops), " ~ ", printed(node.value)), indent)
        case s.Observe():
            observed = f"observe {node.name.text} {'~' if node.is_drawn else '='} "
            return lay_out(tight(observed, printed(node.value)), indent)
        case s.Duration():
            return lay_out(tight("duration ", printed(node.amount)), indent)
        case s.Payment():
            return lay_out(_payment(node), indent)
        case s.Branching():
            return _if(node, indent) if node.kind == "if" else _chance(node, indent)
        case s.For():
            head = tight("for ", printed(node.target), " in ", printed(node.source))
            return _with_body(lay_out(head, indent), node.body, indent)
        case s.End():
            return lay_out("end", indent)
        case _:
            assert_never(node)


def _with_body(head: list[str], body: Sequence[s.Statement], indent: int, may_join: bool = True) -> list[str]:
    """Print a body after its head. A body of a few simple statements shares the head's line if there is room."""
    inside = [line for statement in body for line in _statement(statement, indent + 2)]
    plain = len(inside) == len(body) <= 3 and not any(isinstance(each, s.Branching | s.For) for each in body)
    if may_join and plain and len(head) == 1:
        joined = f"{head[0]} {{ {'; '.join(map(str.lstrip, inside))} }}" if body else head[0] + " {}"
        if len(joined) <= WIDTH:
            return [joined]
    return [*head[:-1], head[-1] + " {", *inside, " " * indent + "}"]


def _if(node: s.Branching, indent: int) -> list[str]:
    lines: list[str] = []
    for branch in node.branches:
        keyword = "if " if not lines else "} else if " if branch.head else "} else"
        head = lay_out(tight(keyword, printed(branch.head, Level.OR) if branch.head else ""), indent)
        lines[-1:] = _with_body(head, branch.body, indent, may_join=len(node.branches) == 1)
    return lines


def _chance(node: s.Branching, indent: int) -> list[str]:
    lines = lay_out("chance {", indent)
    for branch in node.branches:
        probability = printed(branch.head, Level.OR) if branch.head else "otherwise"
        # Without parentheses, this arm would continue the line before it.
        if flat(probability).startswith(("-", "+", "not ")):
            probability = tight("(", probability, ")")
        if len(branch.body) == 1:
            first, *rest = _statement(branch.body[0], indent + 2)
            lines += [*lay_out(f"{flat(probability)}: {first.lstrip()}", indent + 2), *rest]
        else:
            lines += _with_body(lay_out(tight(probability, ":"), indent + 2), branch.body, indent + 2)
    return lines + lay_out("}", indent)
