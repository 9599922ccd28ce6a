"""One party of a job, from meeting its peers to the confirmed end of the run."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from veilshap.errors import InputError
from veilshap.jobs.job import Job
from veilshap.jobs.process import DEFAULT_TIMEOUT, peak_rss_bytes
from veilshap.jobs.results import Stats
from veilshap.jobs.shards.cluster import Cluster
from veilshap.jobs.shards.scale import Scale
from veilshap.net import agreement
from veilshap.net.agreement import Public
from veilshap.net.identity import Identity
from veilshap.net.meeting import Address, Meeting, callers, listen
from veilshap.net.network import Network
from veilshap.trees.progress import Progress


@dataclass(frozen=True)
class Seat:
    """A party's place in a job, with the settings that are its own business."""

    job: Job
    name: str
    identity: Identity
    timeout: float = DEFAULT_TIMEOUT
    listen: Address | None = None
    scale: Scale | None = None
    #: The longest wait for the peers to connect, if not `timeout`.
    patience: float | None = None

    def open_port(self) -> socket.socket | None:
        """A listening socket, if any peer is to connect to this party."""
        if not callers(self.job.members(), self.job.number(self.name)):
            return None
        address = self.listen or self.job.parties[self.name].address
        assert address
        try:
            return listen(address)
        except OSError as error:
            reason = (error.strerror or str(error)).partition(" (while")[0]
            raise InputError(
                f"cannot listen on {address}: {reason}. "
                "If that address is forwarded to another, give the other with --listen."
            ) from None


class Party:
    """A party that is connected to all its peers."""

    def __init__(
        self, seat: Seat, network: Network, progress: Progress, cluster: Cluster | None
    ) -> None:
        self.seat = seat
        self.cluster = cluster
        self.shard_stats: list[Stats] = []
        self.job = seat.job
        self.name = seat.name
        self.network = network
        self.progress = progress
        self._started = time.perf_counter()
        self._cpu_started = time.process_time()

    def announce(self, speaker: str, kind: type[Public], value: Public | None) -> Public:
        return agreement.announce(self.network, self.job.number(speaker), kind, value)

    def stats(self) -> Stats:
        """Shards add to the main run's work, within its time."""
        shards = self.shard_stats
        return Stats(
            seconds=time.perf_counter() - self._started,
            cpu_seconds=time.process_time()
            - self._cpu_started
            + sum(s.cpu_seconds for s in shards),
            bytes_sent=self.network.bytes_sent + sum(s.bytes_sent for s in shards),
            rounds=self.network.rounds + sum(s.rounds for s in shards),
            peak_rss_bytes=max([peak_rss_bytes(), *(s.peak_rss_bytes for s in shards)]),
        )


@contextmanager
def join(seat: Seat, listener: socket.socket | None, progress: Progress) -> Iterator[Party]:
    """Connect. Leaving confirms the end with all peers or, on an error, tells them the cause."""
    with ExitStack() as stack:
        cluster = None
        if listener:
            stack.enter_context(listener)
        if seat.scale:
            progress("Starting the cluster", 0, 1)
            cluster = stack.enter_context(seat.scale.open(seat.job, seat.timeout))
        yield stack.enter_context(_connected(seat, listener, progress, cluster))


@contextmanager
def _connected(
    seat: Seat, listener: socket.socket | None, progress: Progress, cluster: Cluster | None
) -> Iterator[Party]:
    job = seat.job
    terms = job.terms() | ({agreement.SHARDED: True} if cluster else {})
    greet = partial(agreement.compare_terms, terms=terms)
    me = job.number(seat.name)
    meeting = Meeting(job.members(), me, seat.identity, greet, seat.timeout, seat.patience)
    network = meeting.hold(listener, lambda waiting: progress(waiting, 0, 0))
    try:
        party = Party(seat, network, progress, cluster)
        progress("Connected", 0, 1)
        agreement.agree_run_id(network, job.digest())
        yield party
        agreement.confirm_end(network)
    except BaseException as error:
        cause = network.abort(error)
        if cause is error:
            raise
        raise cause from None
    network.close()
