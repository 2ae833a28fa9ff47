"""The sensitivity analysis of models/sick_sicker.mdp, as an analyst would write it: a loop over draws and cycles.

It takes the number of draws, and prints the mean cost of the dearest strategy.
"""

import sys

import numpy as np

YEARS = 75
HEALTHY, SICK, SICKER, DEAD = range(4)
MORTALITY = 0.0004 * np.exp(0.088 * np.arange(YEARS))
WEIGHTS = np.where(np.arange(YEARS + 1) % 2, 2 / 3, 4 / 3)
WEIGHTS[[0, -1]] = 1 / 3
WEIGHTS /= 1.03 ** np.arange(YEARS + 1)


def transitions(onset, recovery, progression, hazards):
    moves = np.zeros((4, 4))
    moves[HEALTHY, SICK], moves[SICK, HEALTHY], moves[SICK, SICKER] = 1 - np.exp([-onset, -recovery, -progression])
    moves[range(4), range(4)] = 1 - moves.sum(axis=1)
    survival = np.exp(-MORTALITY[:, None] * hazards)
    yearly = survival[:, :, None] * moves
    yearly[:, :, DEAD] += 1 - survival
    return yearly


def one_draw(rng):
    onset, recovery, progression = rng.gamma([30, 60, 84], [1 / 200, 1 / 120, 1 / 800])
    hazard_sick, hazard_sicker, hazard_b = rng.lognormal(np.log([3, 10, 0.6]), [0.01, 0.02, 0.02])
    *care, cost_a, cost_b, cost_onset, cost_death = rng.gamma(
        [100, 177.8, 225, 73.5, 86.2, 25, 100], [20, 22.5, 66.7, 163.3, 150.8, 40, 20]
    )
    healthy, sick, sicker, treated, lost = rng.beta([200, 130, 230, 300, 11], [3, 45, 230, 15, 1088])
    for on_a, on_b in [(0, 0), (1, 0), (0, 1), (1, 1)]:
        yearly = transitions(onset, recovery, progression * hazard_b**on_b, [1, hazard_sick, hazard_sicker, 0])
        cohort = np.zeros((YEARS + 1, 4))
        cohort[0, HEALTHY] = 1
        for year in range(YEARS):
            cohort[year + 1] = cohort[year] @ yearly[year]
        years = WEIGHTS @ cohort[:, :DEAD]
        onsets = WEIGHTS[1:] @ (cohort[:-1, HEALTHY] * yearly[:, HEALTHY, SICK])
        deaths = WEIGHTS[1:] @ np.diff(cohort[:, DEAD])
        drugs = (on_a * cost_a + on_b * cost_b) * years[SICK:].sum()
        cost = years @ care + drugs + onsets * cost_onset + deaths * cost_death
        yield cost, years @ [healthy, treated if on_a else sick, sicker] - onsets * lost


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    print(np.mean([list(one_draw(generator)) for _ in range(int(sys.argv[1]))], axis=0)[:, 0].max())
