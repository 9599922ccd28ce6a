"""What the connected parties do. A task is a module of its name with a function `perform`."""

import socket
from collections.abc import Callable
from importlib import import_module
from typing import Any

from veilshap.jobs.inputs import Inputs
from veilshap.jobs.job import Job
from veilshap.jobs.party import Party, Seat, join
from veilshap.jobs.results import Outcome, Result
from veilshap.trees.progress import Progress


def load(job: Job, progress: Progress) -> Any:
    """The task's module. Loading brings in all kernels, so it comes before any peer waits."""
    from veilshap.jobs.compiling import compiling_once

    with compiling_once(progress):
        from veilshap import engines

        engines.protocol(len(job.parties), job.security)
        return import_module(f"{__name__}.{job.task}")


def run(seat: Seat, inputs: Inputs, listener: socket.socket | None, progress: Progress) -> Outcome:
    """One party's whole run, real or rehearsed."""
    perform: Callable[[Party, Inputs], Result | None] = load(seat.job, progress).perform
    with join(seat, listener, progress) as party:
        result = perform(party, inputs)
    return Outcome(result, party.stats())
