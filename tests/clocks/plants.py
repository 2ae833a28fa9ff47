"""Random small models in continuous time, with values from matrix exponentials and from a fine integration."""

import random
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm

MOMENT = 1.25  # at which the rates change, in the models that read the clock


class Plant(NamedTuple):
    moves: np.ndarray  # (actions, states, states); where an action leads at once
    lumps: np.ndarray  # (actions, states)
    rates: np.ndarray  # (actions, states, states); those on the diagonal change nothing, but bring a decision
    prizes: np.ndarray  # (states,); for an event that leads there
    accruing: np.ndarray  # (actions, states)
    finals: np.ndarray
    is_terminal: np.ndarray
    durations: list | None  # of each action, if they are fixed
    speed_up: float  # of the rates, from `MOMENT` on
    horizon: float | None
    discount: float
    sign: int


def random_plant(seed, is_fixed):
    rng = random.Random(seed)
    states, actions, draws = rng.randint(2, 4), rng.randint(2, 3), rng.random() < 0.3
    least = rng.choice([0, -3])

    def table(shape, values):
        return np.array([rng.choice(values) for _ in range(np.prod(shape))], float).reshape(shape)

    moves = np.tile(np.eye(states), (actions, 1, 1))
    moves[-1] = (1 - draws / 4) * np.eye(states)[[rng.randrange(states) for _ in range(states)]] + draws / 4 * np.eye(
        states
    )
    horizon = rng.choice([None, 2.0, 3.3])
    return Plant(
        moves,
        table((actions, states), [least, 0, 0, 1]) / 4,
        table((actions, states, states), [0, 0, 0.5, 1, 3]),
        table((states,), [least, 0, 2]),
        table((actions, states), [least, 0, 1, 2]),
        table((states,), [least, 0, 5]),
        np.arange(states) == rng.choice([-1, states - 1]),
        [rng.choice([0.5, 1.0, 1.5]) for _ in range(actions)] if is_fixed else None,
        rng.choice([1.0, 2.5]) if horizon or is_fixed else 2.5,
        horizon,
        rng.choice([1.0, 0.8]) if horizon else 0.6,
        rng.choice([1, -1]),
    )


def spec_of(plant):
    last = len(plant.finals) - 1
    lines = [f"state s in 0..{last}", f"let FINAL = {plant.finals.tolist()}", f"let PRIZE = {plant.prizes.tolist()}"]
    speed = "1" if plant.speed_up == 1 else f"(if time < {MOMENT} then 1 else {plant.speed_up})"
    for action, moves in enumerate(plant.moves):
        rows = [{to: chance for to, chance in enumerate(row.tolist()) if chance} for row in moves]
        move = f"s' ~ {rows}[s]" if any(len(row) > 1 for row in rows) else f"s' = {[min(row) for row in rows]}[s]"
        lasts = f"; duration {plant.durations[action]}" if plant.durations else ""
        paid = f"reward {plant.lumps[action].tolist()}[s]; reward {plant.accruing[action].tolist()}[s] per time"
        lines.append(f"action a{action} {{ {paid}; {move}{lasts} }}")
        rate = f"{speed} * {plant.rates[action].tolist()}[s][to]"
        lines.append(f"event e{action}(to in 0..{last}) during a{action} rate {rate} {{ s' = to; reward PRIZE[to] }}")
    lines += [f"terminal s == {last} reward FINAL[s]"] * bool(plant.is_terminal.any())
    lines += ["final reward FINAL[s]"] * bool(plant.horizon)
    horizon = f" horizon {plant.horizon}" if plant.horizon else ""
    return "\n".join(
        [*lines, f"{'maximize' if plant.sign > 0 else 'minimize'} reward discount {plant.discount}{horizon}"]
    )


def best(plant, q):
    return np.where(plant.is_terminal, plant.finals, plant.sign * (plant.sign * q).max(axis=0))


def by_integration(plant):
    """The values at time 0 where steps wait for events. A wait is known by its action, its first state and its own."""
    beta, count = -np.log(plant.discount), len(plant.finals)
    shape = len(plant.moves), count, count

    def values(waits):
        return best(plant, plant.lumps + (plant.moves * np.where(plant.is_terminal, plant.finals, waits)).sum(axis=2))

    def inflow(waits, speed):
        return plant.accruing[:, :, None] + speed * (plant.rates @ (plant.prizes + values(waits)))[:, None, :]

    def outflow(speed):
        return beta + speed * plant.rates.sum(axis=2)[:, None, :]

    waits = np.broadcast_to(plant.finals, shape)
    for _ in range(0 if plant.horizon else 2000):
        waits = inflow(waits, plant.speed_up) / outflow(plant.speed_up)
    for length, speed in [((plant.horizon or MOMENT) - MOMENT, plant.speed_up), (MOMENT, 1.0)]:

        def slope(_, flat, speed=speed):
            return (inflow(flat.reshape(shape), speed) - outflow(speed) * flat.reshape(shape)).ravel()

        if length:
            waits = (
                solve_ivp(slope, (0, length), waits.ravel(), "DOP853", rtol=1e-13, atol=1e-13).y[:, -1].reshape(shape)
            )
    return values(waits)


def by_exponentials(plant):
    """The values at time 0 where every step has a duration, which is a multiple of 0.5."""
    beta, count, stops = -np.log(plant.discount), len(plant.finals), plant.is_terminal

    def back(action, begin, end, later):
        """Carry values back over a duration. Also return the discounted time for which each state's wait goes on."""
        state = np.vstack([np.column_stack([later, np.zeros(count)]), np.eye(2)])
        cut = min(max(MOMENT, begin), end)
        for length, speed in [(end - cut, plant.speed_up), (cut - begin, 1.0)]:
            rates = speed * plant.rates[action] * ~stops[:, None]
            generator = np.zeros((count + 2, count + 2))
            generator[:count, :count] = rates - np.diag(rates.sum(axis=1) + beta * ~stops)
            generator[:count, count], generator[:count, -1] = rates @ plant.prizes, ~stops
            state = expm(length * generator) @ state
        return state[:count].T

    def step(begin, values_at):
        q = []
        for action, duration in enumerate(plant.durations):
            end = min(begin + duration, plant.horizon or np.inf)
            worth, time = back(action, begin, end, np.where(stops, plant.finals, values_at(end)))
            # An action that leads to a terminal state still lasts its duration.
            lasting = -np.expm1(-beta * (end - begin)) / beta if beta else end - begin
            worth, time = (
                np.where(stops, np.exp(-beta * (end - begin)) * plant.finals, worth),
                np.where(stops, lasting, time),
            )
            q.append(
                plant.lumps[action]
                + plant.moves[action] @ worth
                + plant.accruing[action] * (plant.moves[action] @ time)
            )
        return best(plant, np.array(q))

    settled, known, last = plant.finals, {}, plant.horizon or 1.5
    for _ in range(0 if plant.horizon else 130):
        settled = step(last, lambda _, later=settled: later)
    for begin in np.arange(0, last, 0.5)[::-1]:
        known[begin] = step(begin, lambda end: known.get(end, settled))
    return known[0.0]
