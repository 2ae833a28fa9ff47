"""The time at the ends of ranges is printed only where a cap cuts something off."""

import pytest

from tests.cli.running import data, run

DIE = "state die in 1..6\nrule { die' ~ uniform(1..6) }\ncost die\n"
WEEK = "state day in 1..7\ncost day\n"
QUEUE = "state n in 0..4\ncost n per time\nevent leave rate 1 when n > 0 { n' = n - 1 }\n"
WALK = "state n in 0..4\ncost n\nrule { up ~ bernoulli(0.5); %s }\n"


def note(write, text, *options):
    printed = run("solve", write(text + "\nminimize average cost"), *options).stdout
    return printed.partition("time at the ends of ranges: ")[2].partition("\n")[0]


@pytest.mark.parametrize("options", [(), ("--occupancy",)])
@pytest.mark.parametrize(
    "text",
    [
        DIE,
        "state die in 1..6\ncost die\naction roll when die != 6 { die' ~ uniform(1..6) }\naction keep when die == 6",
        WEEK + "rule { day' = day % 7 + 1 }",
        WEEK + "rule { day' = if day < 7 then day + 1 else 1 }",
        WEEK + "rule { if day == 7 { day' = 1 } else { day' = day + 1 } }",
        WEEK + "rule when day < 7 { day' = day + 1 }\nrule when day == 7 { day' = 1 }",
        "state fuel in 0..5\ncost fuel\nrule { fuel' ~ {max(fuel - 2, 0): 0.9, 5: 0.1} }",
    ],
)
def test_dice_calendars_and_floors_get_no_note(write, text, options):
    assert note(write, text, *options) == ""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (QUEUE + "event come rate 1 when n < 4 { n' = n + 1 }", "20% at n=4"),
        (QUEUE + "event come rate 1 { if n != 4 { n' = n + 1 } }", "20% at n=4"),
        (QUEUE + "event come rate 1 { n' = if n < 4 then n + 1 else 4 }", "20% at n=4"),
        (QUEUE + "event come rate 1 when n < 4 { n' = n + 1 }\nevent flush rate 1e-9 { n' = 0 }", "20% at n=4"),
        (DIE + WALK % "n' = clamp(n + 2 * up - 1, 0, 4)", "20% at n=4, 20% at n=0"),
        ("state n in -4..0\ncost n\nrule { n' ~ {max(n - 1, -4): 0.5, 0: 0.5} }", "6.25% at n=-4"),
        ("state n in 0..4\ncost -n\naction fill(k in 0..4 - n) { n' = n + k }", "100% at n=4"),
    ],
)
def test_a_cap_that_cuts_is_named_alone(write, text, said):
    assert note(write, text) == said


def test_json_keeps_every_end(write):
    [ends] = data("solve", write(DIE + "expect average cost"), "--occupancy")["occupancy"]["ends"]
    assert (ends["at_high"], ends["cuts_high"]) == (pytest.approx(1 / 6), False)


def test_a_large_model_with_no_cap_is_not_sampled(write, monkeypatch):
    monkeypatch.setattr("mdpspec.report.solution.options.EXACT_STATES", 1)
    monkeypatch.setattr("mdpspec.report.solution.options.sampled_occupancy", lambda _: pytest.fail("it was sampled"))
    assert note(write, DIE) == ""
