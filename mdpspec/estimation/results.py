"""The estimates of `fit`, for a person and for a program."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from mdpspec.api.model import Model
from mdpspec.diagnostics import printable
from mdpspec.report.numbers import number, table
from mdpspec.tensors.graph import Floats

_HALF_WIDTH = NormalDist().inv_cdf(0.975)  # of a 95% interval, in standard errors


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The parameters that make the data likeliest. An estimate that lies on its bound has no standard error."""

    model: Model  # with the estimates as its parameters, and ready to solve
    estimates: dict[str, float]
    covariance: Floats  # in the order of `estimates`, with NaN for one on its bound
    log_likelihood: float
    observations: float  # the number of rows, each times its count
    trials: int  # the number of points at which the likelihood was worked out

    @property
    def standard_errors(self) -> dict[str, float | None]:
        variances = zip(self.estimates, self.covariance.diagonal().tolist(), strict=True)
        return {name: None if math.isnan(variance) else math.sqrt(variance) for name, variance in variances}

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        """The 95% confidence interval of each parameter: its estimate, give or take 1.96 standard errors."""
        pairs = zip(self.estimates.items(), self.standard_errors.values(), strict=True)
        return {
            name: None if error is None else (value - _HALF_WIDTH * error, value + _HALF_WIDTH * error)
            for (name, value), error in pairs
        }

    def to_json(self) -> dict[str, Any]:
        head = {"name": self.model.name, "objective": self.model.objective, "observations": self.observations}
        figures = {"estimates": self.estimates, "standard_errors": self.standard_errors, "intervals": self.intervals}
        return head | figures | {"log_likelihood": self.log_likelihood}

    def __repr__(self) -> str:
        rows = [("parameter", "estimate", "standard error", "95% interval")]
        for name, value in self.estimates.items():
            error, interval = self.standard_errors[name], self.intervals[name]
            if error is None or interval is None:
                rows.append((name, number(value), "", "none: the estimate is on its bound"))
                continue
            decimals = max(0, 3 - math.floor(math.log10(error)))  # The search settles these digits.
            low, high, *cells = (f"{each:.{decimals}f}" for each in (*interval, value, error))
            rows.append((name, cells[0], cells[1], f"{low} to {high}"))
        heading = [
            printable(f"{self.model.name}: {self.model.objective}"),
            f"{self.observations:,.12g} observations; log-likelihood {self.log_likelihood:.4f}",
        ]
        return "\n".join([*heading, "", *table(rows, right=(1, 2))])
