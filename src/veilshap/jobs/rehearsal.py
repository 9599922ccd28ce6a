"""A job on one machine: throwaway identities, and every party a process of its own on loopback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, get_args

from veilshap.errors import InputError
from veilshap.jobs.inputs import Encoded, Inputs, Table
from veilshap.jobs.job import FORMAT_VERSION, Security, column_terms
from veilshap.jobs.jobfile import build_job
from veilshap.jobs.loading import load_table, own_model
from veilshap.jobs.party import Seat
from veilshap.jobs.results import Result, Stats
from veilshap.jobs.supervisor import Processes, start_processes
from veilshap.models import load_model
from veilshap.net.identity import Identity
from veilshap.trees.progress import Progress


@dataclass(frozen=True)
class Rehearsal:
    """Parties that are starting up for one run. The first is the data owner and the recipient."""

    task: str
    security: str
    names: Sequence[str]
    processes: Processes
    progress: Progress

    def run(self, terms: Mapping[str, Any], inputs: Mapping[str, Inputs]) -> tuple[Result, Stats]:
        """`terms` are the job's fields that belong to its task."""
        identities = {name: Identity.create(name, timedelta(days=1)) for name in self.names}
        contacts = {
            name: {"certificate": own.certificate, "address": self.processes.addresses.get(name)}
            for name, own in identities.items()
        }
        setting = {"version": FORMAT_VERSION, "task": self.task, "security": self.security}
        job = build_job({**setting, "parties": contacts, "recipients": self.names[0], **terms})
        briefs = {name: (Seat(job, name, identities[name]), inputs[name]) for name in self.names}
        outcomes = self.processes.run(briefs, self.progress)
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
    ) -> tuple[Result, Stats, Table]:
        """Predict, or explain: path-dependently without backgrounds. Also returns the rows.

        A `reference` is the data owner's, and leaves the backgrounds to the other parties.
        `options` are further fields of the job.
        """
        givers = self.names if reference is None else self.names[1:]
        if len(backgrounds) > len(givers):
            raise InputError(
                f"each background belongs to a different party, so {len(self.names)} parties "
                f"cannot give {len(backgrounds)}"
                + ("" if reference is None else " and a reference")
            )
        loaded = load_model(model)
        given = load_table(data, "data")
        table = Table(loaded.schema.select(given.cells, given.source), given.source)
        features = tuple(table.cells.columns)
        owned = own_model(loaded, features)
        # Where neither the model nor the rows have names, all columns go by position.
        named = loaded.schema.named or features != loaded.schema.features
        schema = owned.facts.layout.model_copy(update={"named": named})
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
                data=rows if name == data_owner else None,
                background=pooled.get(name),
                reference=sample if name == data_owner else None,
            )
            for name in self.names
        }
        terms: dict[str, Any] = {
            "model": model_owner,
            "data": data_owner,
            **column_terms(schema),
            "max_rows": len(rows.values),
        }
        if self.task == "explain":
            terms |= {"background": list(pooled), "path_dependent": not pooled, **(options or {})}
            terms["reference"] = data_owner if sample else None
        return *self.run(terms, inputs), table


@contextmanager
def rehearse(
    task: str,
    parties: int,
    security: str,
    progress: Progress,
    owners: tuple[str, str] = ("data-owner", "model-owner"),
) -> Iterator[Rehearsal]:
    if parties not in (2, 3):
        raise InputError(f"parties must be 2 or 3, not {parties!r}")
    if security not in get_args(Security):
        raise InputError(f'security must be "active" or "passive", not {security!r}')
    names = (*owners, "helper")[:parties]
    with start_processes(task, security, names) as processes:
        yield Rehearsal(task, security, names, processes, progress)
