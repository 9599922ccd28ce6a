"""What a Dask worker does for a shard.

A ticket is a throwaway identity and a port, good for one run. Its key never leaves the worker.
Errors are returned, since Dask logs the arguments of a call that raises.
"""

import asyncio
import socket
import threading
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from veilshap.errors import InputError, PeerLost, VeilshapError
from veilshap.jobs import tasks
from veilshap.jobs.inputs import Inputs
from veilshap.jobs.job import Contact, Job
from veilshap.jobs.party import Seat
from veilshap.jobs.results import Outcome
from veilshap.net.identity import Identity
from veilshap.net.meeting import Address, callers, listen
from veilshap.trees.progress import silent

_MEETING_SECONDS = 60.0


@dataclass(frozen=True)
class _Ticket:
    identity: Identity
    listener: socket.socket | None
    used: threading.Lock = field(default_factory=threading.Lock)


#: By certificate.
_tickets: dict[str, _Ticket] = {}


async def issue(
    job: Job, name: str, hosts: tuple[str, str] | None, dask_worker: Any
) -> Contact | VeilshapError:
    """`hosts` are the one to listen on and the one that peers call. By default, the worker's."""
    await asyncio.to_thread(tasks.load, job.task, len(job.parties), job.security, silent)
    address, listener = job.parties[name].address, None
    if callers(job.members(), job.number(name)):
        inside, outside = hosts or (dask_worker.ip, dask_worker.ip)
        try:
            listener = listen(Address(inside, 0))
        except OSError as error:
            return InputError(f"a worker cannot listen on {inside}: {error.strerror}")
        address = Address(outside, listener.getsockname()[1])
    identity = Identity.create(name, timedelta(days=1))
    contact = Contact(certificate=identity.certificate, address=address)
    _tickets[contact.certificate] = _Ticket(identity, listener)
    return contact


async def play(job: Job, name: str, timeout: float, inputs: Inputs) -> Outcome | VeilshapError:
    """Run the shard whose job lists one of our tickets."""
    certificate = job.parties[name].certificate
    ticket = _tickets.get(certificate)
    if ticket is None or not ticket.used.acquire(blocking=False):
        return PeerLost("a worker was asked to run a shard with keys that are gone or used")

    def stop_if_revoked(*step: object) -> None:
        if certificate not in _tickets:
            raise PeerLost("the job has ended")

    seat = Seat(job, name, ticket.identity, timeout, patience=min(timeout / 2, _MEETING_SECONDS))
    try:
        return await asyncio.to_thread(tasks.run, seat, inputs, ticket.listener, stop_if_revoked)
    except VeilshapError as error:
        return error
    except Exception as error:
        return VeilshapError(f"a worker of {name} failed with {type(error).__name__}")
    finally:
        revoke(certificate)


def revoke(certificate: str) -> None:
    """A shard that is running stops at its next step."""
    if (ticket := _tickets.pop(certificate, None)) and ticket.listener:
        ticket.listener.close()
