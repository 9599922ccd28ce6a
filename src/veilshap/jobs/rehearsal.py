"""A job on one machine: throwaway identities, and every party a process of its own on loopback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

from veilshap.errors import InputError
from veilshap.jobs.inputs import Encoded, Inputs, Table
from veilshap.jobs.job import FORMAT_VERSION, Security, column_terms
from veilshap.jobs.jobfile import build_job
from veilshap.jobs.loading import load_table, own_model
from veilshap.jobs.party import Seat
from veilshap.jobs.results import Outcome, Result, Stats
from veilshap.jobs.shards.scale import Scale
from veilshap.jobs.supervisor import Processes, start_processes
from veilshap.models import load_model
from veilshap.net.identity import Identity
from veilshap.stored.folders import all_shares, is_stored
from veilshap.stored.format import Header, Share
from veilshap.trees.progress import Progress


@dataclass(frozen=True)
class Rehearsal:
    """Parties that are starting up for one run. The first is the data owner and the recipient."""

    task: str
    security: str
    names: Sequence[str]
    processes: Processes
    progress: Progress

    def seats(self, terms: Mapping[str, Any], workers: int | None = None) -> dict[str, Seat]:
        """`terms` are the job's fields that belong to its task."""
        identities = {name: Identity.create(name, timedelta(days=1)) for name in self.names}
        contacts = {
            name: {"certificate": own.certificate, "address": self.processes.addresses.get(name)}
            for name, own in identities.items()
        }
        setting = {"version": FORMAT_VERSION, "task": self.task, "security": self.security}
        job = build_job({**setting, "parties": contacts, **terms})
        scale = Scale.chosen(job, workers)
        return {name: Seat(job, name, identities[name], scale=scale) for name in self.names}

    def play(self, seats: Mapping[str, Seat], inputs: Mapping[str, Inputs]) -> dict[str, Outcome]:
        briefs = {name: (seat, inputs.get(name, Inputs())) for name, seat in seats.items()}
        return self.processes.run(briefs, self.progress)

    def run(
        self, terms: Mapping[str, Any], inputs: Mapping[str, Inputs], workers: int | None = None
    ) -> tuple[Result, Stats]:
        outcomes = self.play(self.seats({"recipients": self.names[0], **terms}, workers), inputs)
        result = outcomes[self.names[0]].result
        assert result
        return result, Stats.of_all([outcome.stats for outcome in outcomes.values()])

    def run_model(
        self,
        model: Any,
        data: Any,
        backgrounds: Sequence[Any] = (),
        reference: Any = None,
        options: Mapping[str, Any] | None = None,
        workers: int | None = None,
    ) -> tuple[Result, Stats, Table]:
        """Predict, or explain: path-dependently without backgrounds. Also returns the rows.

        A `reference` is the data owner's, and leaves the backgrounds to the other parties.
        `options` are further fields of the job. With `workers`, each party starts a cluster.
        """
        givers = self.names if reference is None else self.names[1:]
        if len(backgrounds) > len(givers):
            raise InputError(
                f"each background belongs to a different party, so {len(self.names)} parties "
                f"cannot give {len(backgrounds)}"
                + ("" if reference is None else " and a reference")
            )
        shares = {share.holder: share for share in _shares_of(model)}
        loaded = shares[self.names[0]].header if shares else load_model(model)
        original = loaded.layout if isinstance(loaded, Header) else loaded.schema
        given = load_table(data, "data")
        table = Table(original.select(given.cells, given.source), given.source)
        features, owned = tuple(table.cells.columns), None
        if isinstance(loaded, Header):
            schema = loaded.named(features)
        else:
            owned = own_model(loaded, features)
            schema = owned.facts.layout
        # Where neither the model nor the rows have names, all columns go by position.
        schema = schema.model_copy(
            update={"named": original.named or features != original.features}
        )
        rows = Encoded(table.encode(schema))
        pooled = {
            name: Encoded(load_table(background, "background").encode(schema))
            for name, background in zip(givers, backgrounds, strict=False)
        }
        sample = None
        if reference is not None:
            sample = Encoded(load_table(reference, "reference").encode(schema))
        data_owner, model_owner = self.names[:2]
        inputs = {
            name: Inputs(
                model=owned if name == model_owner else None,
                share=shares.get(name),
                data=rows if name == data_owner else None,
                background=pooled.get(name),
                reference=sample if name == data_owner else None,
            )
            for name in self.names
        }
        terms: dict[str, Any] = {
            "model": list(shares) or model_owner,
            "fingerprint": shares[data_owner].fingerprint if shares else None,
            "data": data_owner,
            **column_terms(schema),
            "max_rows": len(rows.values),
            **(options or {}),
        }
        if self.task == "explain":
            terms |= {"background": list(pooled), "path_dependent": not pooled}
            terms["reference"] = data_owner if sample else None
        return *self.run(terms, inputs, workers), table


@contextmanager
def rehearse(
    task: str,
    parties: int,
    security: str,
    progress: Progress,
    owners: Sequence[str] = ("data-owner", "model-owner"),
) -> Iterator[Rehearsal]:
    if parties not in (2, 3):
        raise InputError(f"parties must be 2 or 3, not {parties!r}")
    if security not in get_args(Security):
        raise InputError(f'security must be "active" or "passive", not {security!r}')
    names = (*owners, "second-helper" if "helper" in owners else "helper")[:parties]
    with start_processes(task, security, names) as processes:
        yield Rehearsal(task, security, names, processes, progress)


def rehearse_on(
    model: Any, task: str, parties: int, security: str, progress: Progress
) -> AbstractContextManager[Rehearsal]:
    """`rehearse` with the parties that a model needs: a stored one needs all its holders."""
    if holders := [share.holder for share in _shares_of(model)]:
        return rehearse(
            task, len(holders) if parties == 2 else parties, security, progress, holders
        )
    return rehearse(task, parties, security, progress)


def _shares_of(model: Any) -> Sequence[Share]:
    """Those in a folder or in a fitted secure tree. Any other model has none."""
    return all_shares(Path(model)) if is_stored(model) else getattr(model, "shares_", ())
