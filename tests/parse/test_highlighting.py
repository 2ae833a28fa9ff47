import json
import re

import pytest
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Keyword, Name, Operator

from mdpspec.check.builtins.signatures import FUNCTIONS, QUERIES
from mdpspec.limits import Limits
from mdpspec.resources import GRAMMARS
from mdpspec.syntax.parse.postlexer import PostLexer, grammar
from mdpspec.syntax.pygments_lexer import BUILT_IN, MdpLexer
from tests.parse.shapes import EXAMPLES

EVERY_KEYWORD = """mdp all_of_them
param discount = true or false in bool
table state[key] from "a # b.xlsx" sheet "c"
let start(x) = if not x and state[x].cost then 0..9 by 3 else .5  # action
state measure in 0..1
start { for i in 1..2 { chance { 1e-3: end; otherwise: measure = 1 } } }
action a when discount > 1; rule {
  measure lost: 1
  measure' = 0
}
terminal horizon > 1 cost 1
obstacle outside
opponent when true
nature best
nature worst
hidden state h in bool
rule { observe o = h }
final reward 1
final measure left: 1
state w on [1, 2]
after a when on and rate - 1 > 0 {
  duration 2 * duration
}
event e during a rate rate when time
cost 2 * on per time
show s: to
report r: per
policy p = a
property p: 库存
objective o: maximize average reward discount discount
objective p: maximize reward horizon 2 cvar 0.5
objective q: maximize reward horizon 2 logit 1
minimize probability reach x avoid y horizon 3
expect cost until x
  subject to subject <= 1
"""
TEXTS = [EVERY_KEYWORD, *(path.read_text(encoding="utf-8") for path in EXAMPLES)]
TEXTMATE = json.loads((GRAMMARS / "mdp.tmLanguage.json").read_text())


def parsed_keywords(text):
    """The words that the parser takes for keywords, in order."""
    postlexer = PostLexer(text.splitlines(), "spec", Limits())
    postlexer.finish()
    return [token.text for token in postlexer.tokens if token.text.isalpha() and token.type != "NAME"]


def textmate_tokens(line):
    """As TextMate does: the match that starts first wins, and of equals the one listed first."""
    rules = [(re.compile(rule["match"]), rule["name"]) for rule in TEXTMATE["patterns"]]
    at = 0
    while matches := [(match, name) for pattern, name in rules if (match := pattern.search(line, at))]:
        match, name = min(matches, key=lambda found: found[0].start())
        yield name, match[0].strip()
        at = match.end()


def test_the_sample_has_every_keyword_of_the_grammar():
    assert set(parsed_keywords(EVERY_KEYWORD)) == {text for text in grammar()[1].types if text.isalpha()}


@pytest.mark.parametrize("text", TEXTS, ids=["every keyword", *(path.stem for path in EXAMPLES)])
def test_both_highlighters_mark_the_keywords_that_the_parser_sees(text):
    tokens = list(MdpLexer().get_tokens(text))
    assert all(kind is not Error for kind, _ in tokens)
    assert [word for kind, word in tokens if kind in Keyword or kind is Operator.Word] == parsed_keywords(text)
    marked = [token for line in text.splitlines() for token in textmate_tokens(line)]
    words = [
        word for name, words in marked if name.startswith(("keyword", "storage", "constant")) for word in words.split()
    ]
    keywords = [word for word in words if word.isalpha()]
    assert keywords == parsed_keywords(text)


@pytest.mark.parametrize("function", BUILT_IN)
def test_both_highlighters_mark_built_in_functions(function):
    assert next(MdpLexer().get_tokens(f"{function}(x)")) == (Name.Builtin, function)
    assert next(textmate_tokens(f"{function}(x)")) == ("support.function.mdp", function)


def test_the_built_in_functions_are_those_of_the_language():
    assert set(BUILT_IN) == {*FUNCTIONS, *QUERIES}


def test_pygments_finds_the_lexer():
    assert isinstance(get_lexer_for_filename("shop.mdp"), MdpLexer)


def test_the_editor_extension_names_files_that_exist():
    contributes = json.loads((GRAMMARS / "package.json").read_text())["contributes"]
    (language,), (highlighting,) = contributes["languages"], contributes["grammars"]
    assert highlighting["language"] == language["id"]
    assert json.loads((GRAMMARS / highlighting["path"]).read_text())["scopeName"] == highlighting["scopeName"]
    assert json.loads((GRAMMARS / language["configuration"]).read_text())["comments"] == {"lineComment": "#"}
