"""Draws a policy that switches over time: one band for each state, coloured by the action that a decision takes."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mdpspec.report.plots.canvas import PALETTE, legend, literal, picture, tidy
from mdpspec.report.plots.hosts import Hosts, hosted
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.names import show_state

MOST_BANDS = 40


def draw_schedule(result: StoredResult, at: At, hosts: Hosts = ()) -> tuple[Figure, list[str]]:
    """Also return remarks for the title. Where there are many states, those that switch are drawn first."""
    model, ids, clock = result.model, result.select(at), result.model.clock
    ids = ids[result.actions(ids) >= 0]
    switches, bands = result.switches(ids), dict[str, list[tuple[float, float, str]]]()
    last = model.real_horizon or 1.25 * max([*(clock.begins if clock else ()), 1e-9])
    for place in sorted(range(len(ids)), key=lambda place: len(ids) > MOST_BANDS and place not in switches):
        state, begin, end = model.states.state(int(ids[place])), 0.0, last
        if clock:
            phase = clock.at(state.pop(model.states.names[clock.variable]))
            begin, end = clock.begins[phase], min(clock.ends[phase], last)
        if (name := model.states.brief(show_state(state))) in bands or len(bands) < MOST_BANDS:
            times = [begin, *(each.time for each in switches.get(place, [])), end]
            actions = [
                model.actions.label(result.actions(ids[place : place + 1])[0]),
                *(each.action for each in switches.get(place, [])),
            ]
            bands.setdefault(name, []).extend(zip(times, times[1:], actions, strict=False))
        elif not clock:
            break
    figure = picture(7.5, 1.8 + 0.28 * len(bands))
    [axes] = hosted([figure.subplots()], hosts)
    colours: dict[str, str] = {}
    for row, stretches in enumerate(bands.values()):
        for begin, end, action in stretches:
            colour = colours.setdefault(action, PALETTE[len(colours) % len(PALETTE)])
            axes.barh(row, end - begin, 0.8, begin, color=colour)
    axes.set_yticks(range(len(bands)), [literal(name) for name in bands])
    axes.set(xlim=(0, last), ylim=(len(bands) - 0.4, -0.6), xlabel="time of the decision")
    tidy(axes)
    legend(figure, [(Patch(color=colour), action) for action, colour in colours.items()])
    return figure, [f"the first {MOST_BANDS} states"] * (len(bands) == MOST_BANDS < len(ids))
