"""`--mpi`: rank 0 goes on with the command, and the others serve it until it ends."""

from __future__ import annotations

import atexit
import os
import socket
from typing import Any

import click

from mdpspec.runtime.threads import usable_cores
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call


def _join(context: click.Context, option: click.Parameter, wanted: bool) -> Any:
    """Give rank 0 the communicator.

    This runs before other options are read, so that only one rank reports a mistake.
    """
    if not wanted:
        return None
    from mdpspec.solve.generated.ranks import dismiss, serve

    world = _world()
    place = socket.gethostname(), usable_cores()
    # The cores are divided among the ranks that share them.
    share = len(place[1]) // world.allgather(place).count(place)
    os.environ.setdefault("MDPSPEC_THREADS", str(max(share, 1)))
    if world.rank:
        serve(world)
        context.exit()
    atexit.register(dismiss, world)
    return world


def _world() -> Any:
    require("mpi", "`--mpi`")
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        hint = "load your cluster's MPI, or run `pip install mpich`"
        raise wrong_call("missing-library", "`--mpi` found no MPI library", hint) from None
    return MPI.COMM_WORLD


mpi_option = click.option(
    "--mpi", "world", is_flag=True, is_eager=True, callback=_join, help="Share the work among the ranks of mpiexec."
)
