"""The main run's part: seal the inputs, pair the parties' workers, and rerun what is lost.

Shards run in waves. Before a wave the parties swap their workers' throwaway certificates over the
main link, and after it they say which shards they finished.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, as_completed, wait
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, Field

from veilshap.crypto.checks import require
from veilshap.errors import CheatingDetected, InputError, PeerLost, VeilshapError
from veilshap.jobs.inputs import Inputs, ModelFacts
from veilshap.jobs.job import Contact, Job
from veilshap.jobs.party import Party
from veilshap.jobs.results import Outcome, Receipt, Result
from veilshap.jobs.shards import tickets
from veilshap.jobs.shards.scale import MOST_WORKERS
from veilshap.jobs.shards.sealing import Sealer, Shard
from veilshap.net.agreement import Public
from veilshap.trees.rows import Rows
from veilshap.trees.sharing import SecretModel

ATTEMPTS = 3
_REVOKING_SECONDS = 2.0
# A peer's addresses can end up in an error message.
_AddressText = Annotated[str, Field(pattern=r"^[\w.:%\[\]-]+$", max_length=300)]


class Capacity(BaseModel, frozen=True, extra="forbid"):
    cluster: str
    workers: int = Field(ge=1, strict=True)


class Offer(BaseModel, frozen=True, extra="forbid"):
    contacts: tuple[tuple[str, _AddressText | None], ...] = Field(max_length=MOST_WORKERS)


class Finished(BaseModel, frozen=True, extra="forbid"):
    lanes: tuple[int, ...]


class Spreader:
    def __init__(
        self, party: Party, facts: ModelFacts, model: SecretModel, background: Mapping[str, Rows]
    ) -> None:
        assert party.cluster
        self._party, self._cluster, self._facts = party, party.cluster, facts
        self._sealer = Sealer(party, model.engine, facts)
        self._model = self._sealer.bits(model.raw)
        self._background = {
            owner: self._sealer.rows(rows, slice(0, rows.count))
            for owner, rows in background.items()
        }
        self._expected_rows = 0

    def compute(self, rows: Rows, receipt: Receipt) -> Result | None:
        """One batch's result, at its recipients. `receipt` is the main run's."""
        self._expected_rows = self._expected_rows or rows.count
        count = min(self._lanes(), rows.count)
        common = Shard(self._facts, self._model, self._background, (), self._expected_rows)
        shards = [
            replace(common, rows=self._sealer.rows(rows, slice(*ends)))
            for ends in pairwise(rows.count * n // count for n in range(count + 1))
        ]
        results = [outcome.result for outcome in self._run(shards) if outcome.result]
        if not results:
            return None
        whole = Result.joined(results)
        main_run = receipt.model_dump(include={"job_digest", "run_id", "parties", "model_origin"})
        main_run["shard_run_ids"] = tuple(result.receipt.run_id for result in results)
        return replace(whole, receipt=whole.receipt.model_copy(update=main_run))

    def _lanes(self) -> int:
        """How many shards can run at once."""
        own = Capacity(cluster=self._cluster.id, workers=len(self._cluster.workers()))
        capacities = self._from_everyone(own)
        for name, capacity in capacities.items():
            if name != self._party.name and capacity.cluster == own.cluster:
                raise InputError(
                    f"{name} uses the same scheduler, which would see both parties' shares. "
                    "Each party needs a cluster of its own."
                )
        return min(MOST_WORKERS, *(capacity.workers for capacity in capacities.values()))

    def _run(self, shards: Sequence[Shard]) -> list[Outcome]:
        done: dict[int, Outcome] = {}
        losses = [0] * len(shards)
        while waiting := [number for number in range(len(shards)) if number not in done]:
            self._party.progress("Running the shards", len(done), len(shards))
            wave = self._wave([shards[number] for number in waiting])
            for number, end in zip(waiting, wave, strict=False):
                if isinstance(end, Outcome):
                    done[number] = end
                    continue
                losses[number] += 1
                if losses[number] == ATTEMPTS:
                    raise PeerLost(f"shard {number + 1} was lost {ATTEMPTS} times. Last, {end}")
        return [done[number] for number in range(len(shards))]

    def _wave(self, shards: Sequence[Shard]) -> list[Outcome | PeerLost]:
        """Try as many of the shards as every party has workers for, with new keys."""
        party, cluster = self._party, self._cluster
        # The longest that the other workers, and then the peers, can keep a ticket waiting.
        lease = cluster.patience + party.seat.timeout * len(party.job.names)
        issue = partial(tickets.issue, party.job, party.name, self._hosts(), lease)
        calls = {worker: cluster.call(worker, issue) for worker in cluster.workers()[: len(shards)]}
        answers = {worker: _unless_fatal(call.result()) for worker, call in calls.items()}
        own = {worker: answer for worker, answer in answers.items() if isinstance(answer, Contact)}
        try:
            lanes = zip(own, self._jobs(own), shards, strict=False)
            runs = [self._play(worker, job, shard) for worker, job, shard in lanes]
            for run in as_completed(runs):
                _unless_fatal(run.result())
        finally:
            revoked = [
                cluster.call(worker, partial(tickets.revoke, contact.certificate))
                for worker, contact in own.items()
            ]
            wait(revoked, _REVOKING_SECONDS)
        return self._settle([run.result() for run in runs]) or [PeerLost("a party had no worker")]

    def _play(self, worker: str, job: Job, shard: Shard) -> Future[Any]:
        cluster, seat = self._cluster, self._party.seat
        play = partial(tickets.play, job, seat.name, seat.timeout, Inputs(shard=shard))
        renew = partial(tickets.renew, job.parties[seat.name].certificate, seat.timeout)
        return cluster.call(worker, play, pulse=renew)

    def _hosts(self) -> tuple[str, str] | None:
        """Local workers are reached where their party is."""
        seat = self._party.seat
        address = seat.job.parties[seat.name].address
        if address and seat.scale and seat.scale.workers:
            return (seat.listen or address).host, address.host
        return None

    def _jobs(self, own: Mapping[str, Contact]) -> list[Job]:
        """For each lane, the job with its workers in place of the parties."""
        job = self._party.job
        contacts = tuple((c.certificate, c.address and str(c.address)) for c in own.values())
        offers = self._from_everyone(Offer.model_validate({"contacts": contacts}))
        peers = " or ".join(name for name in job.names if name != self._party.name)
        jobs = []
        for lane in zip(*(offer.contacts for offer in offers.values()), strict=False):
            parties = {
                name: {"certificate": certificate, "address": address}
                for name, (certificate, address) in zip(offers, lane, strict=True)
            }
            try:
                shard_job = type(job).model_validate({**dict(job), "parties": parties})
            except ValueError:
                raise CheatingDetected("well-formed announcement", peers) from None
            for name, contact in shard_job.parties.items():
                same_role = (contact.address is None) == (job.parties[name].address is None)
                require("well-formed announcement", same_role, name)
            jobs.append(shard_job)
        return jobs

    def _settle(self, ends: list[Outcome | PeerLost]) -> list[Outcome | PeerLost]:
        """A shard counts only if every party finished it."""
        ours = {lane: end for lane, end in enumerate(ends) if isinstance(end, Outcome)}
        self._party.shard_stats += [outcome.stats for outcome in ours.values()]
        for name, finished in self._from_everyone(Finished(lanes=tuple(ours))).items():
            for lane in ours.keys() - set(finished.lanes):
                ends[lane] = PeerLost(f"{name} lost its worker")
        return ends

    def _from_everyone(self, own: Public) -> dict[str, Public]:
        party = self._party
        return {name: party.announce(name, type(own), own) for name in party.job.names}


def _unless_fatal(answer: Any) -> Any:
    """Only a loss is tried again. Above all, a failed check ends the job."""
    if isinstance(answer, VeilshapError) and not isinstance(answer, PeerLost):
        raise answer
    return answer
