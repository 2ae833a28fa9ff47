"""The real command, through a real client."""

import asyncio
import json
import subprocess
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

SPEC = "state 𠮷 in 0..3\r\naction go   {𠮷' = 3 - 𠮷; reward 𠮷 + tpyo}\r\nmaximize reward discount 0.9\r\n"


def columns(found):
    return found.range.start.line, found.range.start.character, found.range.end.character


async def session(uri):
    client, published = LanguageClient("tests", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "mdpspec", "lsp")
    try:
        await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        client.initialized(types.InitializedParams())
        await edit(client, published, uri)
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()


async def edit(client, published, uri):
    document, use = types.TextDocumentIdentifier(uri), types.Position(1, 34)
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "mdp", 1, SPEC)))
    (mistake,) = (await published.get()).diagnostics
    assert (mistake.code, columns(mistake)) == ("unknown-name", (1, 39, 43))  # 𠮷 is two units of UTF-16

    change = types.TextDocumentContentChangeWholeDocument(SPEC.replace("tpyo", "1"))
    client.text_document_did_change(
        types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(2, uri), [change])
    )
    mended = await published.get()
    assert (mended.version, list(mended.diagnostics)) == (2, [])

    hover = await client.text_document_hover_async(types.HoverParams(document, use))
    assert "an integer in 0..3" in hover.contents.value
    assert columns(await client.text_document_definition_async(types.DefinitionParams(document, use))) == (0, 6, 8)
    renamed = await client.text_document_rename_async(types.RenameParams(document, use, "x"))
    assert sorted(map(columns, renamed.changes[uri])) == [(0, 6, 8), (1, 13, 15), (1, 23, 25), (1, 34, 36)]
    with pytest.raises(JsonRpcException, match="something else"):
        await client.text_document_rename_async(types.RenameParams(document, use, "go"))
    completions = await client.text_document_completion_async(types.CompletionParams(document, use))
    assert "𠮷" in {each.label for each in completions}
    options = types.FormattingOptions(tab_size=2, insert_spaces=True)
    (formatted,) = await client.text_document_formatting_async(types.DocumentFormattingParams(document, options))
    assert "action go { 𠮷' = 3 - 𠮷;" in formatted.new_text
    assert formatted.range.end == types.Position(3, 0)

    client.text_document_did_close(types.DidCloseTextDocumentParams(document))
    assert not (await published.get()).diagnostics


def test_an_editing_session(tmp_path):
    asyncio.run(asyncio.wait_for(session((tmp_path / "my shop.mdp").as_uri()), timeout=60))


@pytest.mark.parametrize("last", [["shutdown", "exit"], []], ids=["told to exit", "input closed"])
def test_the_server_ends_without_a_word(last):
    calls = [{"id": 0, "method": "initialize", "params": {"capabilities": {}}}]
    calls += [{"method": method} | ({"id": 1} if method == "shutdown" else {}) for method in last]
    bodies = (json.dumps({"jsonrpc": "2.0", **call}).encode() for call in calls)
    sent = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)
    ended = subprocess.run([sys.executable, "-m", "mdpspec", "lsp"], input=sent, capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert b"capabilities" in ended.stdout
