"""Speaks the Language Server Protocol, and leaves every question about a spec to its Document."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from mdpspec.diagnostics import Diagnostic, MdpError, Source, Span
from mdpspec.limits import Limits
from mdpspec.lsp.document import WHILE_TYPING, Document, Refusal
from mdpspec.syntax.formatter import format_spec

_PAUSE = 0.01  # seconds to wait, so that keystrokes that have piled up are checked together
_LONGEST_DECLARATION = 200  # the most characters of a declaration that a hover shows
_KINDS = {
    "parameter": types.CompletionItemKind.Constant,
    "state variable": types.CompletionItemKind.Field,
    "action": types.CompletionItemKind.Method,
    "function": types.CompletionItemKind.Function,
    "distribution": types.CompletionItemKind.Function,
    "symbol": types.CompletionItemKind.EnumMember,
    "table": types.CompletionItemKind.Struct,
    "keyword": types.CompletionItemKind.Keyword,
}


class Server(LanguageServer):
    def __init__(self) -> None:
        # Ask for the whole text on each change. pygls applies partial changes to lines that it also splits at a form
        # feed or U+2028.
        super().__init__("mdpspec", version("mdpspec"), text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self._documents: dict[str, Document] = {}
        self._waiting: dict[str, asyncio.TimerHandle] = {}

    def document(self, uri: str) -> Document:
        """Return the current version of a document, checking it first if a check is pending."""
        if uri in self._waiting or uri not in self._documents:
            self.check(uri, WHILE_TYPING)
        return self._documents[uri]

    def check_soon(self, uri: str) -> None:
        self._stop_waiting(uri)
        self._waiting[uri] = asyncio.get_running_loop().call_later(_PAUSE, self.check, uri, WHILE_TYPING)

    def check(self, uri: str, limits: Limits) -> None:
        self._stop_waiting(uri)
        text = self.workspace.get_text_document(uri)
        path = Path(text.path)
        self._documents[uri] = Document(Source(path.name, text.source), path.parent, limits, self._documents.get(uri))
        diagnostics = [self._diagnostic(uri, each) for each in self._documents[uri].diagnostics()]
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, text.version))

    def forget(self, uri: str) -> None:
        self._stop_waiting(uri)
        self._documents.pop(uri, None)
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def cursor(self, uri: str, position: types.Position) -> tuple[int, int]:
        """Convert an editor's position to a line and column as a `Span` counts them.

        An editor counts from 0, and often in UTF-16 code units.
        """
        lines = [f"{line}\n" for line in self.document(uri).source.lines]
        found = self.workspace.position_codec.position_from_client_units(lines, position)
        return found.line + 1, found.character + 1

    def range(self, uri: str, span: Span) -> types.Range:
        lines = self._documents[uri].source.lines

        def position(line: int, column: int) -> types.Position:
            before = lines[line - 1][: column - 1] if line <= len(lines) else ""
            return types.Position(line - 1, self.workspace.position_codec.client_num_units(before))

        return types.Range(position(span.line, span.column), position(span.end_line, span.end_column))

    def _stop_waiting(self, uri: str) -> None:
        if timer := self._waiting.pop(uri, None):
            timer.cancel()

    def _diagnostic(self, uri: str, diagnostic: Diagnostic) -> types.Diagnostic:
        assert diagnostic.span is not None
        hint = [f"hint: {diagnostic.hint}"] if diagnostic.hint else []
        is_error = diagnostic.level == "error"
        return types.Diagnostic(
            range=self.range(uri, diagnostic.span),
            message="\n".join([diagnostic.message, *diagnostic.notes, *hint]),
            severity=types.DiagnosticSeverity.Error if is_error else types.DiagnosticSeverity.Warning,
            code=diagnostic.code,
            source="mdpspec",
        )


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: types.DidOpenTextDocumentParams) -> None:
    server.check(params.text_document.uri, Limits())


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: types.DidSaveTextDocumentParams) -> None:
    server.check(params.text_document.uri, Limits())


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: types.DidChangeTextDocumentParams) -> None:
    server.check_soon(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    uri = params.text_document.uri
    found = server.document(uri).hover(*server.cursor(uri, params.position))
    if found is None:
        return None
    declaration, meaning = found
    # Send plain text, since a spec's symbols and comments could be misread as Markdown.
    text = f"{declaration[:_LONGEST_DECLARATION]}\n\n{meaning}"
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> types.Location | None:
    locations = _locations(params.text_document.uri, params.position)
    return locations[0] if locations else None


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def _references(params: types.ReferenceParams) -> list[types.Location]:
    return _locations(params.text_document.uri, params.position)[0 if params.context.include_declaration else 1 :]


def _locations(uri: str, position: types.Position) -> list[types.Location]:
    found = server.document(uri).definition_at(*server.cursor(uri, position))
    return [types.Location(uri, server.range(uri, place)) for place in found[0].places] if found else []


@server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(params: types.PrepareRenameParams) -> types.Range:
    uri = params.text_document.uri
    with _refusing():
        return server.range(uri, server.document(uri).renamable(*server.cursor(uri, params.position))[1])


@server.feature(types.TEXT_DOCUMENT_RENAME)
def _rename(params: types.RenameParams) -> types.WorkspaceEdit:
    uri = params.text_document.uri
    with _refusing():
        places = server.document(uri).renamed(*server.cursor(uri, params.position), params.new_name)
    return types.WorkspaceEdit({uri: [types.TextEdit(server.range(uri, place), params.new_name) for place in places]})


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise JsonRpcException(str(refusal), types.LSPErrorCodes.RequestFailed.value) from None


@server.feature(types.TEXT_DOCUMENT_COMPLETION)
def _completion(params: types.CompletionParams) -> list[types.CompletionItem]:
    return [
        types.CompletionItem(
            label=each.text,
            kind=_KINDS.get(each.role, types.CompletionItemKind.Variable),
            detail=": ".join(filter(None, [each.role, each.detail])),
        )
        for each in server.document(params.text_document.uri).completions(params.position.line + 1)
    ]


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def _formatting(params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    uri = params.text_document.uri
    source = server.document(uri).source
    try:
        text = format_spec(source)
    except MdpError:
        return None  # The editor already shows the syntax errors.
    whole = Span(1, 1, len(source.lines), len(source.lines[-1]) + 1)
    return [] if text == source.text else [types.TextEdit(server.range(uri, whole), text)]
