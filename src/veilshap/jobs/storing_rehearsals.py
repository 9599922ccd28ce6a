"""Rehearsals of the jobs that end in a stored model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from veilshap.errors import InputError
from veilshap.jobs.examples import encode_examples
from veilshap.jobs.inputs import Examples, Inputs, Table
from veilshap.jobs.job import column_terms
from veilshap.jobs.loading import own_model
from veilshap.jobs.party import Seat
from veilshap.jobs.rehearsal import Rehearsal
from veilshap.jobs.results import Outcome, Stats
from veilshap.jobs.training_job import TrainJob
from veilshap.models import load_model
from veilshap.stored.format import Share

TRAINERS = ("party-1", "party-2", "party-3")


@dataclass(frozen=True)
class Rehearsed:
    shares: tuple[Share, ...]
    tree: str | None
    stats: Stats

    @classmethod
    def of(cls, outcomes: Mapping[str, Outcome]) -> "Rehearsed":
        stored = [outcomes[name].stored for name in sorted(outcomes)]
        trees = [own.tree for own in stored if own and own.tree]
        stats = Stats.of_all([outcome.stats for outcome in outcomes.values()])
        return cls(tuple(own.share for own in stored if own), trees[0] if trees else None, stats)


def train(
    rehearsal: Rehearsal, tables: Sequence[Table], terms: Mapping[str, Any], *, reveal: bool
) -> Rehearsed:
    """Each table belongs to a different party."""
    names = rehearsal.names
    if len(tables) > len(names):
        advice = "Use --parties 3." if len(tables) == 3 else "Join some of them into one file."
        raise InputError(
            f"each table belongs to a different party, so {len(names)} parties cannot give "
            f"{len(tables)}. {advice}"
        )
    given = dict(zip(names, tables, strict=False))
    seats, job = _training_seats(rehearsal, terms, list(given), reveal)
    inputs = {name: Inputs(examples=encode_examples(job, table)) for name, table in given.items()}
    return Rehearsed.of(rehearsal.play(seats, inputs))


def train_dealt_out(
    rehearsal: Rehearsal, table: Table, terms: Mapping[str, Any], *, reveal: bool
) -> Rehearsed:
    """Each party gets an equal part of the rows."""
    givers = rehearsal.names[: len(table.cells)]
    seats, job = _training_seats(rehearsal, terms, givers, reveal)
    whole, inputs = encode_examples(job, table), {}
    assert whole.targets is not None
    for number, name in enumerate(givers):
        own = slice(number, None, len(givers))
        inputs[name] = Inputs(
            examples=Examples(whole.features, whole.values[own], whole.targets[own])
        )
    return Rehearsed.of(rehearsal.play(seats, inputs))


def _training_seats(
    rehearsal: Rehearsal, terms: Mapping[str, Any], givers: Sequence[str], reveal: bool
) -> tuple[dict[str, Seat], TrainJob]:
    seats = rehearsal.seats({**terms, "data": givers, "reveal_to": givers[:1] if reveal else ()})
    job = seats[givers[0]].job
    assert isinstance(job, TrainJob)
    return seats, job


def enrol(rehearsal: Rehearsal, model: Any) -> Rehearsed:
    loaded, owner = load_model(model), rehearsal.names[1]
    owned = own_model(loaded, loaded.schema.features)
    terms = {"model": owner, "by_position": not loaded.schema.named}
    seats = rehearsal.seats(terms | column_terms(owned.facts.layout))
    return Rehearsed.of(rehearsal.play(seats, {owner: Inputs(model=owned)}))
