"""The pass that turns a program into tensors or a generated backup, by generating native code."""

from mdpspec.builder.builder import build
from mdpspec.builder.codegen.batch_evaluation import compile_expressions, compile_on_keys, evaluate
from mdpspec.builder.codegen.sampler import KeySampler, StepSampler
from mdpspec.builder.engine import EngineChoice
from mdpspec.builder.generated.builder import can_be_generated
from mdpspec.builder.policy_weights import compile_choices, generated_policy, policy_weights
from mdpspec.builder.row_evaluation import evaluate_rows
from mdpspec.builder.shared_code import SharedCode
from mdpspec.builder.tuning import Tuning

__all__ = [
    "EngineChoice",
    "KeySampler",
    "SharedCode",
    "StepSampler",
    "Tuning",
    "build",
    "can_be_generated",
    "compile_choices",
    "compile_expressions",
    "compile_on_keys",
    "evaluate",
    "evaluate_rows",
    "generated_policy",
    "policy_weights",
]
