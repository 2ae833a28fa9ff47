"""Libraries that are installed only on request."""

from importlib.util import find_spec

from mdpspec.diagnostics import Diagnostic, UsageError

_LIBRARIES = {
    "plot": ("matplotlib", "jinja2"),
    "frames": ("pandas",),
    "gym": ("gymnasium",),
    "lsp": ("pygls",),
    "cluster": ("distributed",),
    "mpi": ("mpi4py",),
}


def require(extra: str, purpose: str) -> None:
    """Raise an error if a library of `extra` is not installed.

    Call this before importing those libraries. `purpose` says what needs them, as in "a plot".
    """
    if missing := [library for library in _LIBRARIES[extra] if find_spec(library) is None]:
        packages = " ".join(missing)
        hint = f'run `pip install {packages}`, or in a clone of mdpspec `pip install ".[{extra}]"`'
        raise UsageError(Diagnostic("missing-library", None, f"{purpose} needs {' and '.join(missing)}", hint))
