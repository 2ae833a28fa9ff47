"""Turns each kind of policy that a user may give into a `Policy` of the model, or a lottery among several."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdpspec.policy.from_array import of_array
from mdpspec.policy.from_python import of_function, of_mapping, of_solution
from mdpspec.policy.listed import Decisions, policy_from
from mdpspec.results.result import Result
from mdpspec.results.solving import named_policy
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.policy import Ticket

GivenByUser = str | os.PathLike[str] | Callable[[Any], Any] | Result | Mapping[Any, Any] | ArrayLike


def name_of(policy: GivenByUser) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    if isinstance(policy, Result):
        return policy.policy_name or "optimal"
    return getattr(policy, "__name__", "function") if callable(policy) else "given"


def tickets_of(model: StoredModel, policy: GivenByUser) -> list[Ticket]:
    """Return the policy with a chance of 1, or each policy of a lottery with its chance."""
    if isinstance(policy, str) and not policy.lower().endswith(".csv"):
        return [Ticket(1.0, named_policy(model, policy))]
    if isinstance(policy, StoredResult) and policy.model.compiled is model.compiled:
        return [Ticket(chance, each.followed) for chance, each in policy.mixture]
    if isinstance(policy, Result):
        listed = [(chance, of_solution(model, each)) for chance, each in policy.mixture]
    elif isinstance(policy, str | os.PathLike):
        from mdpspec.policy.from_csv import of_file

        listed = of_file(model, policy)
    else:
        listed = [(1.0, _decisions(model, policy))]
    return [Ticket(chance, policy_from(model, decisions)) for chance, decisions in listed]


def _decisions(model: StoredModel, policy: Any) -> Decisions:
    if callable(policy):
        return of_function(model, policy)
    if hasattr(policy, "to_dict") and hasattr(policy, "axes"):
        policy = _from_pandas(policy)
    if isinstance(policy, Mapping):
        return of_mapping(model, policy)
    if isinstance(policy, np.ndarray | list | tuple):
        return of_array(model, policy)
    hint = "give a name, the path of a CSV file, a function or dict from state to action, an array, or a solution"
    raise wrong_call("bad-policy", f"a {type(policy).__name__} is not a policy", hint)


def _from_pandas(given: Any) -> Mapping[Any, Any] | list[Any]:
    """A series holds actions, and a frame their probabilities. The default index only numbers the states."""
    by_state = given.to_dict() if given.ndim == 1 else given.to_dict("index")
    if len(by_state) < len(given):
        raise wrong_call("bad-policy", "the policy's index has a state twice")
    return list(by_state.values()) if type(given.index).__name__ == "RangeIndex" else by_state
