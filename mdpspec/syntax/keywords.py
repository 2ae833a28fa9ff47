"""The words and signs of the language that the parser, the printer and the highlighters agree on."""

RESERVED = frozenset(
    "and or not in by if then else for when let true false bool chance otherwise end reward cost outside".split()  # noqa: SIM905
)
DECLARATIONS = (
    *("mdp", "param", "let", "table", "state", "start", "action", "rule", "after", "event", "terminal", "obstacle"),
    *("reward", "cost", "measure", "final", "policy", "property", "show", "report"),
    *("hidden", "opponent", "nature", "objective", "maximize", "minimize", "expect"),
)
OBJECTIVE_CLAUSES = ("until", "reach", "avoid", "horizon", "discount", "cvar", "logit")
BEFORE_A_VALUE = (
    *OBJECTIVE_CLAUSES,
    *("from", "sheet", "on", "during", "rate", "duration", "observe", "average", "probability"),
)
PAIRS = (
    *(("per", "time"), ("subject", "to"), ("final", "measure")),
    *(("nature", "best"), ("nature", "worst"), ("hidden", "state")),
)
KEYWORDS = RESERVED.union(DECLARATIONS, BEFORE_A_VALUE, *PAIRS)
LARGEST_INTEGER = 2**63 - 1


def is_name(text: str) -> bool:
    return text.isidentifier() and text not in RESERVED
