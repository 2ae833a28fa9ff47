"""Names the algorithm behind a result as a textbook would."""

from __future__ import annotations

from mdpspec.results.result import Result

POLICY_EVALUATION = "iterative-policy-evaluation"


def method_name(result: Result) -> str:
    """Name the algorithm. Sweeps that have no action to choose are iterative policy evaluation."""
    has_no_choice = result.game is None and (result.policy_name is not None or not result.model.has_actions)
    # The textbook's modified policy iteration counts rounds of several sweeps, so it keeps its name.
    by_sweeps = ["value-iteration", *([] if result.options.is_textbook else ["modified-policy-iteration"])]
    return POLICY_EVALUATION if has_no_choice and result.method in by_sweeps else result.method


def method_note(result: Result) -> str | None:
    """Explain why the method that the user asked for did not take the textbook's number of iterations."""
    asked = result.options.method
    if asked in ("auto", "linear-solve") or result.options.is_textbook:
        return None
    model = result.model
    if model.criterion.horizon is not None or model.time or model.attitude or result.constrained:
        return None  # The textbook's algorithms do not run on these models, so there is no count to compare.
    if asked == "value-iteration" and result.method == asked and model.criterion.kind != "average":
        difference = "these sweeps are in place, over one strongly connected component at a time"
    else:
        difference = "the solver takes shortcuts, and changes its method where that is quicker"
    return f"{difference}; `--trace` runs the textbook's algorithm, whose count differs"
