"""A Pygments lexer for specs. grammar/mdp.tmLanguage.json does the same for editors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from pygments.lexer import RegexLexer, bygroups
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from mdpspec.syntax.keywords import BEFORE_A_VALUE, DECLARATIONS, PAIRS, RESERVED

BUILT_IN = (
    *("min", "max", "abs", "floor", "ceil", "round", "sqrt", "exp", "log", "clamp", "choose", "len", "sum", "product"),
    *("any", "all", "argmin", "argmax", "tally", "mean", "pmf", "cdf", "quantile", "value", "q", "best"),
    *("weighted", "uniform", "bernoulli", "binomial", "hypergeometric", "poisson", "geometric", "negative_binomial"),
    *("rounded_normal", "rounded_gamma", "multinomial", "normal", "lognormal", "tauchen", "rouwenhorst"),
    *("perturbed", "estimated", "seen"),
    *("sin", "cos", "tan", "normal_cdf", "linspace", "geomspace", "expected", "double"),
)

_NAME = r"(?:[^\W\d]|[^\0-\177\s])(?:\w|[^\0-\177\s])*"
# A word that is not reserved is taken for a keyword unless what follows shows that it is a name.
_NOT_USED_AS_NAME = r"(?!\s*(?:[=~'<>*/%,:)\[\]}.]|!=|in\b))"
_VALUE_FOLLOWS = r"(?=[ \t]+(?!(?:in|and|or|by|then|else|for|when|per|during)\b|- )[-\w(\[\".])"


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(sorted(words))})\b"


class MdpLexer(RegexLexer):
    name = "mdpspec"
    aliases: ClassVar = ["mdp", "mdpspec"]
    filenames: ClassVar = ["*.mdp"]

    tokens: ClassVar = {
        "root": [
            *(
                (rf"([ \t]*)({first})([ \t]+)({second})\b", bygroups(*[Whitespace, Keyword] * 2))
                for first, second in PAIRS
            ),
            (rf"(?:^|(?<=;))([ \t]*)({_any_of(DECLARATIONS)}){_NOT_USED_AS_NAME}", bygroups(Whitespace, Keyword)),
            (r"\n|[^\S\n]+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"(?:[^"\\\n]|\\.)*"', String.Double),
            (r"\.\.", Operator),
            (r"(?:\d[\d_]*\.(?![.a-zA-Z_])[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?|\d[\d_]*[eE][-+]?\d+", Number.Float),
            (r"\d[\d_]*", Number.Integer),
            (rf"(\.)({_NAME})", bygroups(Punctuation, Name.Attribute)),
            (_any_of(["true", "false", "bool"]), Keyword.Constant),
            (_any_of(["and", "or", "not", "in"]), Operator.Word),
            (_any_of(RESERVED), Keyword),
            (_any_of(["maximize", "minimize", "expect"]) + _NOT_USED_AS_NAME, Keyword),
            (_any_of(BEFORE_A_VALUE) + _VALUE_FOLLOWS, Keyword),
            (_any_of(BUILT_IN) + r"(?=\s*\()", Name.Builtin),
            (rf"{_NAME}'", Name.Variable),
            (_NAME, Name),
            (r"\*\*|//|[<>=!]=|[-+*/%<>=~]", Operator),
            (r"[()\[\]{},:;.']", Punctuation),
        ]
    }
