"""An option that takes one value is refused when it is given twice."""

import click
import pytest

from mdpspec.cli import COMMANDS, main
from tests.cli.running import data, run, spec


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_of_every_command(name):
    for option in main.get_command(click.Context(main), name).params:
        if isinstance(option, click.Option) and not option.multiple and not option.is_flag:
            printed = run(name, "m.mdp", option.opts[0], "1", f"{option.opts[-1]}", "1", status=2).stderr
            assert "takes one value, and is given 2 times" in printed, option.name


def test_the_error_names_the_option_however_it_was_spelled():
    [error] = data("simulate", spec("forest"), "-n5", "--episodes=7", status=2)["errors"]
    assert (error["code"], error["message"]) == ("bad-call", "`--episodes` takes one value, and is given 2 times")


def test_flags_and_repeatable_options_may_come_again():
    run("solve", spec("forest"), "-q", "-q", "--rules", "--no-rules", "--limit", "states=99", "--limit", "work=1e9")


def test_a_value_that_looks_like_an_option_is_not_counted():
    assert "takes one value" not in run("solve", spec("forest"), "--policy", "--policy", status=2).stderr


@pytest.mark.parametrize(
    "options",
    [
        "solve --set É=1 --set B=1 --set É=2",
        "check --set É=1 --set E\u0301=1",
        "solve --limit file-size=1e6 --limit file_size=2e6",
        "sweep --vary B=1,2 --vary B=3,4",
        "sweep --vary B=1,2 --set É=1 --set É=2",
    ],
)
def test_a_repeatable_option_takes_each_name_once(write, options):
    command, *rest = options.split()
    path = write("param É = 1\nparam B = 1\nreward É + B\nexpect reward horizon 1")
    assert "is given twice" in run(command, path, *rest, status=2).stderr
