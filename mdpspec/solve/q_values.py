"""Computes the Q-value of each choice from an answer."""

from __future__ import annotations

import numpy as np

from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.induction import ErrorTrackingBackup, Stage
from mdpspec.support import refusals
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.tensors.segments import per_choice


@np.errstate(all="ignore")
def action_values(tensors: Tensors, answer: Answer) -> tuple[Floats, Floats]:
    """Return the Q-value of each choice under the values of `answer`, and its error.

    Under "average", the Q-value is the reward, minus the gain times the duration, plus the next bias. A choice that
    lowers the gain gets the worst infinity.
    """
    if tensors.timing and tensors.has_horizon:
        raise refusals.Q_IN_REAL_TIME.of()
    tensors = tensors.without_ignored_rewards()
    sign = tensors.criterion.sign
    q, errors = _of_total(tensors, answer) if answer.bias is None else _of_average(tensors, answer)
    return sign * q + 0.0, np.where(np.isinf(q), 0.0, errors)


def _of_total(tensors: Tensors, answer: Answer) -> Stage:
    criterion = tensors.criterion
    q = ErrorTrackingBackup(tensors).q_values(Stage(criterion.sign * answer.values, answer.errors))
    if criterion.kind == "until":
        may_end = Bellman(tensors).expectations(np.zeros(tensors.states), at_sink=np.inf) > 0
        q.values[may_end] = criterion.sign * criterion.missed
    if tensors.endless is not None:
        rising, falling = np.where(tensors.endless > 0, np.inf, 0.0)
        q.values[:] += criterion.sign * (rising - falling)
    return q


def _of_average(tensors: Tensors, answer: Answer) -> Stage:
    assert answer.bias is not None and answer.bias_errors is not None
    sign = tensors.criterion.sign
    bellman = Bellman(tensors)
    backup = ErrorTrackingBackup(tensors)
    q = backup.q_values(Stage(sign * answer.bias, answer.bias_errors))
    gain = sign * answer.values
    gain_error = answer.errors + backup.rounding * np.abs(gain)
    own_gain, own_error = per_choice(tensors.graph, gain), per_choice(tensors.graph, gain_error)
    change = bellman.expectations(gain) - own_gain
    slack = bellman.expectations(gain_error) + own_error
    if tensors.endless is not None:
        change += sign * (tensors.endless[0] - tensors.endless[1])
        slack += backup.rounding * tensors.endless.sum(axis=0)
    differs = np.abs(change) > slack
    time = 1.0 if tensors.timing is None else tensors.timing.duration
    relative = np.where(differs, np.copysign(np.inf, change), q.values - time * own_gain)
    return Stage(relative, q.errors + time * own_error)
