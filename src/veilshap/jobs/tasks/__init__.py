"""What the connected parties do. A task is a module of its name with a function `perform`."""

import socket
from importlib import import_module
from typing import Any

from veilshap.jobs.inputs import Inputs
from veilshap.jobs.job import Security
from veilshap.jobs.party import Seat, join
from veilshap.jobs.results import Outcome, Stored
from veilshap.trees.progress import Progress


def load(task: str, parties: int, security: Security, progress: Progress) -> Any:
    """The task's module. Loading brings in all kernels, so it comes before any peer waits."""
    from veilshap.jobs.compiling import compiling_once

    with compiling_once(progress):
        from veilshap import engines

        engines.protocol(parties, security)
        return import_module(f"{__name__}.{task}")


def run(seat: Seat, inputs: Inputs, listener: socket.socket | None, progress: Progress) -> Outcome:
    """One party's whole run, real or rehearsed."""
    job = seat.job
    task = load(job.task, len(job.parties), job.security, progress)
    with join(seat, listener, progress) as party:
        result = task.perform(party, inputs)
    if isinstance(result, Stored):
        return Outcome(None, party.stats(), result)
    return Outcome(result, party.stats())
