"""`mdpspec lsp`."""

from __future__ import annotations

import sys

import click

from mdpspec.support.optional_imports import require


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def command() -> None:
    """Serve an editor over the Language Server Protocol, on standard input and output."""
    require("lsp", "the language server")
    from mdpspec.lsp.server import server

    # The server closes its output when it is told to exit, and the process still needs `sys.stdout` after that.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
