"""The `mdpspec` command. Each subcommand is the `command` of one file, which is imported only when it is called."""

from __future__ import annotations

import json
import sys
from collections import Counter
from importlib import import_module
from typing import Any

import click

from mdpspec.diagnostics import Diagnostic, LimitError, MdpError
from mdpspec.runtime.process import INTERRUPTED, PIPE_CLOSED, run_as_process
from mdpspec.support.accents import composed_name

COMMANDS = {
    "solve": ("solve", "Find the optimal policy and values, or evaluate a policy."),
    "check": ("check", "Look for errors, and print the model's size."),
    "explain": ("explain", "Compare the actions of one state."),
    "verify": ("verify", "Test the model and its properties over many parameter values."),
    "mark": ("mark", "Mark the policies and tables of values that a class hands in."),
    "simulate": ("simulate", "Run seeded episodes."),
    "simplify": ("simplify", "Find a small decision tree, and its exact loss."),
    "distribution": ("distribution", "Give the exact distribution of an expression of the state."),
    "sweep": ("sweep", "Solve over a grid of parameter values."),
    "compare": ("compare", "Compare strategies by their cost and effect."),
    "fit": ("fit", "Estimate parameters from observed actions and transitions."),
    "tradeoff": ("tradeoff", "Find the Pareto front of two to four totals."),
    "compile": ("compile", "Write the model as JSON, tensors, a table, PRISM or a graph."),
    "import": ("import_prism", "Turn a PRISM or .pomdp model into a spec."),
    "lsp": ("lsp", "Serve an editor over the Language Server Protocol."),
    "format": ("format", "Tidy the spacing and indentation of specs."),
    "examples": ("examples", "List the specs that ship with mdpspec, or copy one here."),
}


def _log_steps(context: click.Context, option: click.Parameter, wanted: bool) -> None:
    if wanted:
        from mdpspec.cli.status import steps_logged

        context.with_resource(steps_logged())


_VERBOSE = click.Option(
    ["--verbose", "-v"],
    is_flag=True,
    expose_value=False,
    callback=_log_steps,
    help="Print each method that ran, and how long it took.",
)


class _SpecText(click.ParamType):
    """Text that refers to a spec's names and symbols, so its accents are composed as theirs are."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return composed_name(value)


def _takes_names(option: click.Parameter) -> bool:
    return isinstance(option, click.Option) and option.type is click.STRING and option.metavar != "FILE"


def _refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """Click would keep the last value of an option and drop the others. Only its parser sees every occurrence."""
    _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag or option.count):
            context.fail(f"`{max(option.opts, key=len)}` takes one value, and is given {times} times")


class Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return run_as_process(lambda: self.main(*arguments, **options))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            from mdpspec.support.wording import suggest

            hint = f"try `mdpspec solve {cmd_name}`" if cmd_name.endswith(".mdp") else suggest(cmd_name, COMMANDS)
            ctx.fail(f"there is no command `{cmd_name}`; {hint}")
        command = import_module(f"mdpspec.cli.{COMMANDS[cmd_name][0]}").command
        if _VERBOSE not in command.params:
            command.params.append(_VERBOSE)
            for option in filter(_takes_names, command.params):
                option.type = _SpecText()
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), arguments)
        return name, command, arguments

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, job) for name, (_, job) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except MdpError as error:
            _fail(error, as_json)
        except MemoryError:
            hint = "make the model smaller with `--set`, or use a machine with more memory"
            _fail(LimitError(Diagnostic("out-of-memory", None, "the memory ran out", hint)), as_json)
        except click.UsageError as error:
            if as_json:
                _print_errors(Diagnostic("bad-call", None, error.format_message()))
            raise
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            sys.exit(PIPE_CLOSED)


def _fail(error: MdpError, as_json: bool) -> None:
    click.echo(str(error), err=True)
    if as_json:
        _print_errors(*error.diagnostics)
    sys.exit(error.exit_status)


def _print_errors(*errors: Diagnostic) -> None:
    click.echo(json.dumps({"ok": False, "errors": [error.to_json() for error in errors]}, default=str))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="mdpspec", message="mdpspec %(version)s")
def main() -> None:
    """Solve a Markov decision process, written as a .mdp spec, with a proved error bound.

    To begin, run `mdpspec examples cleaning_robot`, then `mdpspec solve cleaning_robot.mdp`.
    """
