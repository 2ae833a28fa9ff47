"""A result as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from importlib.metadata import version
from itertools import islice
from typing import Any

import jinja2
import pygments
from markupsafe import Markup
from pygments.formatters.html import HtmlFormatter

from mdpspec.analysis.rules import rules as rules_of
from mdpspec.diagnostics import printable
from mdpspec.report.numbers import bound
from mdpspec.report.plots import plot
from mdpspec.report.solution.cells import cells
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.summary import facts
from mdpspec.results.state_names import At
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.syntax.pygments_lexer import MdpLexer
from mdpspec.tensors.names import show

MOST_ROWS = 500
MOST_RULES = 100
MOST_CHARACTERS = 200_000  # of the spec
LONGEST_VALUE = 200

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mdpspec.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


def page(findings: Findings, at: At = None) -> str:
    result, model = as_stored(findings.result), as_stored(findings.result).model
    first, row_count = findings.first_page(at, MOST_ROWS)
    (headings, *rows), numeric = cells(first)
    rules = rules_of(result, at) if model.has_actions else None
    return _TEMPLATES.get_template("report.html").render(
        result=result,
        model=model,
        facts=[(name, fact) for name, fact in facts(findings) if name != "params"],
        bound=None if result.error_bound is None else bound(result.error_bound),
        warnings=[warning.render().split("\n") for warning in (*model.warnings, *findings.warnings)],
        picture=_picture(result, at),
        rules=list(islice(rules or (), MOST_RULES)),
        rule_count=len(rules or ()),
        headings=headings,
        rows=rows,
        numeric=numeric,
        row_count=row_count,
        parameters=_parameters(model),
        version=version("mdpspec"),
        **_spec(model),
    )


def _picture(result: StoredResult, at: At) -> str:
    """Embed the plot as an image, in which an SVG can neither run anything nor clash with the page."""
    buffer = io.BytesIO()
    plot(result, at, narrow=True).savefig(buffer, format="svg", dpi=160)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _parameters(model: StoredModel) -> Sequence[tuple[str, str, bool]]:
    """List each parameter's name and value, and whether that value overrides the spec's."""
    texts = {name: show(value) for name, value in model.parameters.items()}
    return [
        (name, text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…", name in model.overridden)
        for name, text in texts.items()
    ]


def _spec(model: StoredModel) -> dict[str, Any]:
    text, formatter = model.source.text if model.source else "", HtmlFormatter(nowrap=True, style="friendly")
    return {
        "spec": Markup(pygments.highlight(text[:MOST_CHARACTERS], MdpLexer(), formatter)) if text else None,
        "spec_is_cut": len(text) > MOST_CHARACTERS,
        "colours": Markup("\n".join(formatter.get_token_style_defs(".spec"))),
    }
