"""Starts each party of a rehearsal as a process, and sees to it that none outlives the run."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait

from veilshap.errors import PeerLost, VeilshapError
from veilshap.jobs.inputs import Inputs
from veilshap.jobs.party import Seat
from veilshap.jobs.process import ONE_THREAD
from veilshap.jobs.results import Outcome
from veilshap.net.faults import CheatingReported, Disconnected
from veilshap.net.meeting import WAITING
from veilshap.trees.progress import Progress

# After one party fails, the others get this long to tell what they saw.
_GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class Brief:
    """All that one process is given."""

    seat: Seat
    inputs: Inputs
    listener: socket.socket | None


def supervise(briefs: Sequence[Brief], progress: Progress) -> dict[str, Outcome]:
    """Each party's outcome. The progress shown is the first party's."""
    with ExitStack() as stack:
        links = {stack.enter_context(_process(brief)): brief for brief in briefs}
        for link, brief in links.items():
            port = brief.listener.fileno() if brief.listener else None
            with suppress(ConnectionError):  # Its end is reported below.
                link.send((brief.seat, brief.inputs, port))
        return _collect({link: brief.seat.name for link, brief in links.items()}, progress)


@contextmanager
def _process(brief: Brief) -> Iterator[Connection]:
    ours, theirs = Pipe()
    inherited = [theirs.fileno()] + ([brief.listener.fileno()] if brief.listener else [])
    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "veilshap.jobs.worker", str(theirs.fileno())],
                env=os.environ
                | ONE_THREAD
                | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                stdin=subprocess.DEVNULL,
                pass_fds=inherited,
                # Ctrl-C then reaches only us, and we end the parties.
                start_new_session=True,
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()


def _collect(names: Mapping[Connection, str], progress: Progress) -> dict[str, Outcome]:
    running = list(names)
    narrator = running[0]
    outcomes: dict[str, Outcome] = {}
    errors: list[VeilshapError] = []
    deadline = None
    while running and (ready := wait(running, deadline and deadline - time.monotonic())):
        for link in [link for link in running if link in ready]:
            try:
                message = link.recv()
            except (EOFError, OSError):
                message = PeerLost(f"the process of {names[link]} ended unexpectedly")
            if isinstance(message, tuple):
                step, _, total = message
                if (link is narrator or not total) and not step.startswith(WAITING):
                    progress(*message)
                continue
            running.remove(link)
            if isinstance(message, Outcome):
                outcomes[names[link]] = message
            else:
                errors.append(message)
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
    if errors:
        raise min(errors, key=_is_hearsay)
    return outcomes


def _is_hearsay(error: VeilshapError) -> bool:
    return isinstance(error, Disconnected | CheatingReported)
