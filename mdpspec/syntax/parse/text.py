"""The entry points of the parser, which turn text into a `Spec` or a single expression."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from mdpspec.diagnostics import MdpError, Source, printable
from mdpspec.limits import Limits
from mdpspec.runtime.gc import gc_paused
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.ast.spec import Spec, Terminal
from mdpspec.syntax.parse.ast_builder import Tree
from mdpspec.syntax.parse.errors import messages
from mdpspec.syntax.parse.recovery import RecoveringParser

_DEFAULT_LIMITS = Limits()


def parse(source: Source, limits: Limits = _DEFAULT_LIMITS) -> Spec:
    """Parse a spec. Raises a `SpecError` with every independent syntax error, or a `LimitError`."""
    with _parsing(source):
        return _spec(_read(source, "spec", limits), PurePath(source.name).stem)


def parse_expression(source: Source, limits: Limits = _DEFAULT_LIMITS) -> Expression:
    with _parsing(source):
        (tree,) = _read(source, "lone_expression", limits)
        # The expression is wrapped in a spec so that the spec's validator can be used. A second validator would take as
        # long to build as the first.
        spec = Spec.model_validate({"name": "", "declarations": [{"kind": "terminal", "condition": tree}]})
    (wrapper,) = spec.declarations
    assert isinstance(wrapper, Terminal)
    return wrapper.condition


def _spec(trees: list[Tree], stem: str) -> Spec:
    titles = [tree for tree in trees if tree["kind"] == "title"]
    if len(titles) > 1:
        raise messages.named_twice(titles[1].span, titles[0].span)
    name = titles[0]["text"] if titles else printable(stem)
    return Spec.model_validate({"name": name, "declarations": [tree for tree in trees if tree["kind"] != "title"]})


def _read(source: Source, start: str, limits: Limits) -> list[Tree]:
    try:
        size = len(source.text.encode())
    except UnicodeEncodeError:  # Python passes on a command line that is not UTF-8 as text that cannot be encoded.
        raise messages.not_unicode() from None
    if size > limits.file_size:
        raise limits.refusal("file_size", f"the spec has {size:,} bytes")
    limits = replace(limits, nesting=min(limits.nesting, messages.DEEPEST))
    trees = RecoveringParser(source.lines, start, limits).read()
    for tree in trees:
        if tree.depth > limits.nesting:
            raise messages.too_deep(tree.span, limits)
    return trees


@contextmanager
def _parsing(source: Source) -> Iterator[None]:
    """Pause garbage collection while parsing, and attach the source to any error that is raised."""
    try:
        with gc_paused():
            yield
    except MdpError as error:
        raise type(error)(*(replace(diagnostic, source=source) for diagnostic in error.diagnostics)) from None
