"""Explains a syntax error by guessing what the author meant.

Each guess recognises one kind of mistake, and the first guess that fits is used.
"""

from __future__ import annotations

from collections.abc import Callable

from mdpspec.diagnostics import Diagnostic, did_you_mean
from mdpspec.syntax.keywords import DECLARATIONS, OBJECTIVE_CLAUSES, RESERVED
from mdpspec.syntax.parse.errors import bad_tokens
from mdpspec.syntax.parse.errors.context import ErrorContext, quote, touches
from mdpspec.syntax.parse.lexer import CLOSER_OF, CLOSERS, OPERATORS, Token

FORMS = {
    "mdp": "mdp NAME",
    "param": "param NAME = VALUE",
    "let": "let NAME = VALUE",
    "table": 'table NAME[KEY, ...] from "FILE.csv"',
    "state": "state NAME in LOW..HIGH",
    "start": "start { x = VALUE; ... }",
    "action": "action NAME(ARGUMENT in DOMAIN, ...) when CONDITION { ... }",
    "rule": "rule ACTION, ... when CONDITION { ... }",
    "after": "after ACTION, ... when CONDITION { ... }",
    "event": "event NAME(ARGUMENT in DOMAIN, ...) during ACTION, ... rate RATE when CONDITION { ... }",
    "duration": "duration TIME",
    "show": "show NAME: VALUE when CONDITION",
    "report": "report NAME: VALUE",
    "terminal": "terminal CONDITION reward AMOUNT",
    "obstacle": "obstacle CONDITION reward AMOUNT",
    "opponent": "opponent when CONDITION",
    "hidden": "hidden state NAME in DOMAIN",
    "nature": "nature best",
    "reward": "reward AMOUNT when CONDITION",
    "cost": "cost AMOUNT when CONDITION",
    "measure": "measure NAME: AMOUNT when CONDITION",
    "final": "final reward AMOUNT when CONDITION",
    "policy": "policy NAME = ACTION",
    "property": "property NAME: CLAIM when CONDITION",
    "objective": "objective NAME: maximize reward ...",
    "maximize": "maximize reward discount 0.9",
    "minimize": "minimize cost until CONDITION",
    "expect": "expect reward discount 0.9",
    "chance": "chance { PROBABILITY: STATEMENT; otherwise: STATEMENT }",
    "for": "for NAME in COLLECTION { ... }",
    "if": "if CONDITION { ... } else { ... }",
}
_STATEMENTS = ("reward", "cost", "measure", "duration", "let", "if", "else", "chance", "for", "end")
_ARITHMETIC = ("+", "-", "*", "/", "%", "**")
_OTHER_LANGUAGES = {
    **dict.fromkeys(["const", "constant", "parameter"], "param"),
    **dict.fromkeys(["def", "function", "formula"], "let"),
    **dict.fromkeys(["var", "variable", "global"], "state"),
    **dict.fromkeys(["init", "initial"], "start"),
    **dict.fromkeys(["return", "stop", "break", "exit"], "end"),
    **dict.fromkeys(["elif", "elsif", "elseif"], "else if"),
    "while": "for",
    "model": "mdp",
    "transition": "rule",
    "goal": "terminal",
    "max": "maximize",
    "min": "minimize",
    "gamma": "discount",
    "to": "..",
    "is": "==",
    "mod": "%",
    "step": "by",
    "where": "when",
    "at": "rate",
    "tab": "sheet",
    "worksheet": "sheet",
    "if": "when",
}
_SUBJECT_TO = "write them last in the objective, as in `minimize cost subject to served >= 0.95 * demand, late <= 2`"


def explain(context: ErrorContext) -> Diagnostic:
    guesses: list[Callable[[ErrorContext], Diagnostic | None]] = [
        bad_tokens.foreign_comment,
        bad_tokens.huge_number,
        bad_tokens.stray,
        _stray_closer,
        _brace_on_next_line,
        _not_a_declaration,
        _single_quotes,
        _reserved_word,
        _line_cut_short,
        _bare_value,
        _not_a_statement,
        _equals,
        _misplaced_prime,
    ]
    found = next(filter(None, (guess(context) for guess in guesses)), None)
    topics = (_about_time, _about_conditions, _about_arrays, _about_domains, _about_chance, _about_if, _about_numbers)
    hints = (guess(context) for guess in (*topics, _about_words, _about_separators))
    return found or context.unexpected(next(filter(None, hints), None) or _form(context))


def _stray_closer(context: ErrorContext) -> Diagnostic | None:
    sign = context.refused.sign
    if sign not in CLOSERS or (sign == "}" and context.place in ("body", "chance") and not context.bracket):
        return None
    if context.bracket is None:
        return context.error(
            "unmatched-bracket", f"this `{sign}` closes nothing", "remove it, or add what it should close"
        )
    wanted = CLOSER_OF[context.bracket.sign]
    message = f"this `{sign}` does not match the `{context.bracket.sign}` on line {context.bracket.line}"
    return None if sign == wanted else context.error("unmatched-bracket", message, f"remove it, or write `{wanted}`")


def _brace_on_next_line(context: ErrorContext) -> Diagnostic | None:
    brace = context.near(0)
    if brace.sign != "{" or context.before.line == brace.line or context.before.type == "$END":
        return None
    if context.refused.type != "BREAK" and context.at != context.statement:
        return None
    message = "this `{` is cut off from what it belongs to, since a line break ends a declaration or statement"
    return context.error("syntax", message, "move it to the end of the line before", brace)


def _not_a_declaration(context: ErrorContext) -> Diagnostic | None:
    if context.place != "file" or context.at != context.statement or context.at_line_end:
        return None
    word, following = context.refused.text, context.near(1).sign
    hint: str | None
    if _starts_conditions(context):
        return context.error("syntax", "these conditions belong to no objective", _SUBJECT_TO)
    is_statement = word in ("if", "for", "chance", "end") or (word == "duration" and following != "=")
    if is_statement or (word.isidentifier() and following in ("'", "~")):
        hint = "put it inside the braces of an `action` or a `rule`; if it should be there already, check those braces"
        return context.error("outside-body", "this statement is not inside a body", hint)
    if word in OBJECTIVE_CLAUSES or word == "gamma":
        hint = "it belongs on the line of the objective, as in `maximize reward discount 0.9`"
    elif word.isidentifier() and following == "=":
        hint = f"write `param {word} = ...` for a constant, or `let {word} = ...` for any expression"
    else:
        hint = _nearest_word(word, DECLARATIONS)
    hint = hint or "a declaration starts with a word such as `param`, `let`, `state`, `action`, `reward` or `maximize`"
    return context.error("unknown-declaration", f"{quote(context.refused)} does not start a declaration", hint)


def _reserved_word(context: ErrorContext) -> Diagnostic | None:
    token, following = context.refused, context.near(1)
    if context.at == context.statement + 1 and context.first.sign in RESERVED and token.sign in ("'", "=", "~"):
        token = context.first
        if token.sign in ("reward", "cost") and context.refused.sign == "=":
            return context.unexpected(f"write `{token.sign} AMOUNT`, with no `=`")
    elif token.sign not in RESERVED or "NAME" not in context.expected:
        return None
    elif context.wants_value or context.at == context.statement:
        is_used = following.sign in (OPERATORS - {"-", "not"}) | CLOSERS | {"'", ",", ":", "="}
        ends = token.line == context.before.line and (following.line > token.line or following.type == "$END")
        if token.sign not in ("end", "reward", "cost", "chance", "outside") or not (is_used or ends):
            return None
    elif (token.sign == "in" and following.sign != "in") or token.line != context.before.line:
        return None  # the name was left out
    message = f"`{token.sign}` is a reserved word, so it cannot be a name"
    return context.error("reserved-word", message, f"choose another name, such as `{token.sign}_`", token)


def _line_cut_short(context: ErrorContext) -> Diagnostic | None:
    """Recognise a line that ends in an operator and lacks its last operand.

    Such a line continues on the next one, so the parser fails only when it reaches the following statement.
    """
    start = next((at for at in (0, -1, -2) if context.near(at - 1).line < context.near(at).line), None)
    if start is None or context.bracket or context.at + start <= context.statement:
        return None
    last, first = context.near(start - 1), context.near(start)
    is_statement = first.text in (*FORMS, "end") or context.refused.sign in (("=", "~") if start else ("}",))
    if not is_statement or last.sign not in OPERATORS | {"=", "~", "then"} or (start == 0 and not context.wants_value):
        return None
    return context.error("syntax", f"expected a value after {quote(last)}", token=last)


def _bare_value(context: ErrorContext) -> Diagnostic | None:
    """Recognise a statement such as `x + 1`, which was probably meant to change `x`."""
    if (
        context.refused.sign not in _ARITHMETIC
        or "~" not in context.expected
        or context.near(1).sign in ("=", "+", "-")
    ):
        return None
    signs = [token.sign for token in context.so_far] if context.place == "chance" else []
    target = context.so_far[len(signs) - signs[::-1].index(":") if ":" in signs else 0 :]
    if target[0].type != "NAME" or _nearest_word(target[0].text, _STATEMENTS) or target[0].text in FORMS:
        return None
    name, indices = target[0].text, "".join(token.text for token in target[1:] if token.sign != "'")
    following = context.near(1)
    is_whole = following.type in ("NAME", "INTEGER", "REAL") and context.near(2).sign not in OPERATORS | {"(", "[", "'"}
    value = f"{name}{indices} {context.refused.sign} {following.text if is_whole else '...'}"
    message = "a value alone is no statement, and would change nothing"
    hint = f"to change `{name}`, write `{name}'{indices} = {value}`; to pay the value, put `reward` before it"
    return context.error("unknown-statement", message, hint, target[0])


def _not_a_statement(context: ErrorContext) -> Diagnostic | None:
    """Recognise a first word that does not start a statement.

    The parser takes any leading name for the start of an assignment, so it fails only at the second token.
    """
    first = context.before
    starts = context.at == context.statement + 1 if context.place == "body" else context.near(-2).sign == ":"
    if not starts or first.type != "NAME" or "~" not in context.expected or context.refused.sign in ("==", "in"):
        return None
    if first.text in DECLARATIONS and first.text not in _STATEMENTS:
        message = f"`{first.text}` is a declaration, and cannot stand inside a body"
        return context.error("unknown-statement", message, "move it out of the braces", first)
    if first.text == "measure":
        return context.unexpected(f"the form is `{FORMS['measure']}`")
    hint = _nearest_word(first.text, (*_STATEMENTS, "else if"))
    hint = hint or f"write `{first.text}' = VALUE` to set a variable, or `{first.text} ~ DISTRIBUTION` to draw"
    return context.error("unknown-statement", f"{quote(first)} does not start a statement", hint, first)


def _equals(context: ErrorContext) -> Diagnostic | None:
    is_second_in_branch = context.place == "chance" and ":" in context.expected and context.before.sign == "'"
    if context.refused.sign == "=" and "==" in context.expected and not is_second_in_branch:
        return context.error("wrong-equals", "`=` gives something a value, and cannot compare", "write `==` to compare")
    if context.refused.sign == "==" and "=" in context.expected:
        return context.error("wrong-equals", "`==` compares, and cannot give something a value", "write a single `=`")
    return None


def _single_quotes(context: ErrorContext) -> Diagnostic | None:
    if context.refused.sign != "'" or (touches(context.before, context.refused) and context.before.sign in RESERVED):
        return None
    if context.wants_value or "TEXT" in context.expected:
        return context.error(
            "misplaced-prime", "a text cannot be in single quotes", 'use double quotes, as in `"calm"`'
        )
    return None


def _misplaced_prime(context: ErrorContext) -> Diagnostic | None:
    if context.refused.sign == "'" and ("~" in context.expected or context.after_value):
        hint = "write `x'`, `stock'[i]` or `(x', y')`"
        return context.error("misplaced-prime", "a prime goes straight after the name of a variable, once", hint)
    return None


def _about_time(context: ErrorContext) -> str | None:
    word, first = context.refused.text, context.first.text
    if word == "per" and first in ("terminal", "obstacle", "final"):
        return f"what `{first}` pays is paid at once; write `cost AMOUNT per time when CONDITION` on a line of its own"
    if word == "per" and any(token.sign == "when" for token in context.so_far):
        return "`per time` comes before `when`, as in `cost 10 per time when broken`"
    if "time" in context.expected:
        return "write `per time`, in the unit of time that the rates and durations use"
    if word == "rate" and first in ("action", "rule"):
        return "only an event has a rate, as in `event done during ACTION rate RATE { ... }`"
    if word == "duration" and first in ("action", "rule", "event"):
        return "`duration TIME` is a statement, inside the braces of an action or a rule"
    return _form(context) if first == "event" and word in ("when", "rate", "during", "{") else None


def _starts_conditions(context: ErrorContext) -> bool:
    word, following = context.refused.text, context.near(1).text
    return (word, following) in (("subject", "to"), ("s", "."), ("such", "that")) or word in ("constraint", "st")


def _about_conditions(context: ErrorContext) -> str | None:
    word = context.refused.text
    is_late_clause = word in OBJECTIVE_CLAUSES and any(token.type == "SUBJECT" for token in context.so_far)
    if _starts_conditions(context) or is_late_clause or "to" in context.expected:
        return f"conditions follow `subject to`; {_SUBJECT_TO}"
    if word == "when" and context.first.text == "report":
        return "a report is one figure for the whole model; `show NAME: VALUE when CONDITION` gives one for each state"
    return None


def _about_arrays(context: ErrorContext) -> str | None:
    if context.refused.text == "on" and context.first.text in ("action", "event") and "in" in context.expected:
        return "only a state lies `on` a grid; an argument takes its points with `in`"
    if context.refused.sign == "for" and context.place == "body" and not context.bracket:
        is_draw = any(token.sign == "~" for token in context.so_far)
        return "an array of draws is written `NAME[i in COLLECTION] ~ DISTRIBUTION`" if is_draw else None
    return None


def _about_chance(context: ErrorContext) -> str | None:
    if context.place != "chance" or context.bracket:
        return None
    if context.refused.sign == ",":
        if _is_branch(context.rest_of_line):
            return "branches are parted by a line break or `;`"
        return "put a branch's statements in braces, parted by `;`, as in `0.5: { x' = 1; reward 2 }`"
    if context.first.sign == "otherwise" and context.at_line_end and "}" in context.expected:
        return "`otherwise` takes the probability that is left, so it must be the last branch"
    if context.refused.sign == "else":
        return "write `otherwise:` for the probability that is left"
    if ":" in context.expected or context.at == context.statement:
        return "a branch is written `PROBABILITY: STATEMENT`; put several statements in braces"
    if context.refused.sign == ":" and any(
        token.sign == "-" and token.line > context.first.line for token in context.so_far
    ):
        return "a line that starts with `-` goes on with the line before; end that one with `;`"
    return None


def _is_branch(tokens: list[Token]) -> bool:
    """Tell whether the tokens begin a branch of `chance` rather than a statement.

    The end of the line or of the block also counts as a branch.
    """
    signs = [token.sign for token in tokens if token.sign in (":", "=", "~")]
    return not tokens or tokens[0].sign == "}" or (tokens[0].text not in _STATEMENTS and signs[:1] == [":"])


def _about_domains(context: ErrorContext) -> str | None:
    """Give a hint for a variable or an argument that is declared with a type, as in other languages."""
    is_declared = context.first.text in ("state", "action", "event") and not context.after_value
    if not is_declared or "in" not in context.expected or context.before.type != "NAME":
        return None
    name = context.before.text
    words = {token.text.lower() for token in [context.refused, *context.rest_of_line[:1]]}
    if words & {"bool", "boolean", "true", "false"}:
        return f"write `{name} in bool`"
    if words & {"real", "float", "double"}:
        return (
            f"a real needs its points, as in `{name} {'on' if 'on' in context.expected else 'in'} linspace(0, 1, 11)`"
        )
    has_values = words & {"{", "["} or any(token.sign == ".." for token in context.rest_of_line)
    if context.refused.sign in ("=", ":") and has_values:
        return f"write `in` in place of `{context.refused.sign}`"
    return f"give its values after `in`, as in `{name} in 0..9`, `{name} in bool` or `{name} in {{low, high}}`"


def _about_if(context: ErrorContext) -> str | None:
    sign = context.refused.sign
    if sign in ("if", "not") and context.wants_value:
        return f"after an operator, put the whole `{sign} ...` in parentheses"
    if "then" in context.expected or (
        "else" in context.expected and context.after_value and "BREAK" not in context.expected
    ):
        return "a value is chosen by `if CONDITION then A else B`, with all three parts"
    if sign in ("then", ":") and "{" in context.expected and not context.wants_value:
        return "a body goes in braces, as in `if CONDITION { ... }`"
    if sign == "if" and context.after_value:
        guard = "write `when CONDITION` for a condition, or " * ("when" in context.expected)
        return f"{guard}write `if CONDITION then A else B` to choose a value"
    if sign == "when" and context.first.text in ("terminal", "obstacle") and context.at > context.statement + 1:
        return f"put the whole condition first, as in `{context.first.text} A and B reward AMOUNT`"
    if sign == "when" and context.place == "body" and context.at > context.statement and "BREAK" in context.expected:
        return "only a reward takes `when`; write `if CONDITION { ... }` around anything else"
    if sign == "for" and context.bracket and context.after_value:
        return "write `[VALUE for NAME in COLLECTION]` for a list, or `{KEY: VALUE for ...}` for a map"
    return None


def _about_numbers(context: ErrorContext) -> str | None:
    before, refused, numbers = context.before, context.refused, ("INTEGER", "REAL")
    if before.sign == "%" and context.near(-2).type in numbers:
        return "`%` gives a remainder; write a percentage as a fraction, such as `0.25`"
    if before.type not in numbers or not touches(before, refused):
        return None
    if refused.sign == "," and context.near(1).type == "INTEGER" and touches(refused, context.near(1)):
        return "write a number with a decimal point and no commas, as in `1234.5`"
    if refused.type == "NAME" or refused.sign == "(":
        return "write `*` to multiply; a name cannot start with a digit"
    return None


def _about_words(context: ErrorContext) -> str | None:
    word = context.refused.text
    if not word.isidentifier() or context.wants_value:
        return None
    if (
        context.after_value
        and context.near(1).sign != ","
        and context.bracket
        and context.refused.line > context.before.line
    ):
        return None
    candidates = [text for text in sorted(context.expected) if text.islower() or text in _OTHER_LANGUAGES.values()]
    return _nearest_word(word, (*candidates, *["else if"] * ("else" in context.expected)))


def _about_separators(context: ErrorContext) -> str | None:
    sign = context.refused.sign
    starts_value = context.refused.type in ("NAME", "INTEGER", "REAL", "TEXT") or sign in CLOSER_OF
    if context.bracket and "," in context.expected and (starts_value or sign == ";"):
        return f"is a comma missing after {quote(context.before)}?"
    if sign == "in" and "~" in context.expected:
        return "write `~ uniform(COLLECTION)` to draw one of several values"
    if (
        sign == ","
        and context.before.type == "NAME"
        and context.first.sign in ("for", "let")
        and context.at - context.statement == 2
    ):
        return "several names go in parentheses, as in `(a, b)`"
    is_next = sign in (",", *_STATEMENTS) or context.near(1).sign in ("'", "~", "=") or context.refused.text in FORMS
    if "BREAK" in context.expected and is_next and context.place in ("body", "chance"):
        return "statements are parted by a line break or `;`"
    return None


def _form(context: ErrorContext) -> str | None:
    in_head = context.place != "expression" and not (context.wants_value and context.at > context.statement + 1)
    form = FORMS.get(context.first.text) if in_head and context.first.type != "NAME" else None
    return form and f"the form is `{form}`"


def _nearest_word(word: str, candidates: tuple[str, ...]) -> str | None:
    translated = _OTHER_LANGUAGES.get(word.lower())
    if translated in candidates:
        return f"did you mean `{translated}`?"
    return did_you_mean(word, candidates)
