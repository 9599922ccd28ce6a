"""An owner reads and checks its own files before it connects, so that no error can leak a value."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from veilshap.errors import InputError
from veilshap.jobs.examples import encode_examples, read_examples
from veilshap.jobs.inputs import Inputs, ModelFacts, OwnModel, Table
from veilshap.jobs.job import Job, ModelJob, parse_address, party_name
from veilshap.jobs.jobfile import read_job, read_text
from veilshap.jobs.party import Seat
from veilshap.jobs.shards.scale import Scale
from veilshap.jobs.training_job import TrainJob
from veilshap.models import Model, Schema, load_model
from veilshap.net.agreement import MOST_ANNOUNCED_BYTES
from veilshap.net.identity import Identity, expiry
from veilshap.stored.folders import is_stored, own_share
from veilshap.stored.format import Share
from veilshap.tables import read_table
from veilshap.tables.columns import find_columns, quoted
from veilshap.trees.sizes import measure

_LONGEST_TIMEOUT = 7 * 24 * 3600


def load_seat(
    path: Path,
    name: str,
    *,
    key: Path | None,
    timeout: float,
    listen: str | None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Seat:
    """The job in a file, as the party `name` takes part in it."""
    job = read_job(path)
    name = party_name(name)
    job.number(name)
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise InputError(f"the time-out must be above 0 and at most {_LONGEST_TIMEOUT} seconds")
    for member in job.members():
        if (end := expiry(member.certificate)) < datetime.now(UTC):
            raise InputError(
                f"{path}: {member.name}'s certificate expired on {end:%Y-%m-%d}. "
                "They need a new one from `veilshap identity`."
            )
    key = key or find_key(name, path)
    identity = Identity(read_text(key), job.parties[name].certificate)
    try:
        matches = identity.key_matches()
    except ValueError:
        raise InputError(f"{key} is not a key from `veilshap identity`") from None
    if not matches:
        raise InputError(f"{key} does not belong to {name}'s certificate in {path}")
    address = parse_address(listen) if listen else None
    return Seat(job, name, identity, timeout, address, Scale.chosen(job, workers, scheduler))


def find_key(name: str, job_file: Path) -> Path:
    for folder in (Path(), job_file.parent):
        if (key := folder / f"{name}.key").exists():
            return key
    raise InputError(f"{name}.key is neither here nor beside the job file: give it with --key")


def load_inputs(seat: Seat, given: Mapping[str, Any]) -> Inputs:
    """The inputs that the job asks of this party, from paths or objects. None means not given."""
    job = seat.job
    for kind, source in given.items():
        givers = job.givers().get(kind, ())
        if source is None and seat.name in givers:
            raise InputError(
                f"in this job {seat.name} gives the {kind}, and it is missing: "
                f"pass --{kind}, or {kind}= in Python"
            )
        if source is not None and seat.name not in givers:
            others = f": {' and '.join(givers)} does" if givers else ""
            raise InputError(f"in this job {seat.name} gives no {kind}{others}")
    if isinstance(job, TrainJob) and (data := given.get("data")) is not None:
        return Inputs(examples=encode_examples(job, read_examples(data, job.id)))
    model = share = None
    if (source := given.get("model")) is not None:
        if isinstance(job, ModelJob) and job.fingerprint:
            share = _share_for(job, seat.name, source)
        else:
            model = _model_for(job, source)
    tables = {
        kind: _table_for(job, given[kind], kind)
        for kind in ("data", "background", "reference")
        if given.get(kind) is not None
    }
    inputs = Inputs(model, share=share, examples=None, shard=None, **tables)
    if isinstance(job, ModelJob) and inputs.rows:
        job.check_row_count(len(inputs.rows.cells))
    return inputs


def load_table(source: Any, label: str) -> Table:
    """A file, named by its path, or an object, named by `label`."""
    if isinstance(source, str | os.PathLike):
        return Table(read_table(source), str(source))
    return Table(source, label)


def _table_for(job: Job, source: Any, label: str) -> Table:
    """The agreed columns of a table, with every cell checked."""
    given, columns = load_table(source, label), job.columns()
    table = Table(columns.select(given.cells, given.source), given.source)
    table.encode(columns)
    return table


def _model_for(job: Job, source: Any) -> OwnModel:
    if is_stored(source):
        raise InputError(
            f"{source} is a stored model, and this job is for a model in its library's own file. "
            "`veilshap job` writes a job for a stored one."
        )
    owned = own_model(load_model(source), job.features)
    _check_fit(job, owned.facts.layout)
    return owned


def _share_for(job: ModelJob, name: str, source: Any) -> Share:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"this job is for a stored model: give the folder with {name}'s share")
    share = own_share(Path(source), name)
    if share.fingerprint != job.fingerprint:
        raise InputError(
            f"{source} holds the model {share.fingerprint}, and the job is for {job.fingerprint}."
        )
    if (holders := share.header.holders) != job.model:
        raise InputError(f'the job\'s "model" must list its holders: {" and ".join(holders)}.')
    _check_fit(job, share.header.named(job.features))
    return share


def _check_fit(job: Job, schema: Schema) -> None:
    fits = len(schema.categories) == len(job.features)
    if field := job.disagreement(schema) if fits else "features":
        raise InputError(
            f'the job\'s "{field}" does not fit the model. `veilshap job` writes a job that does.'
        )


def own_model(model: Model, features: Sequence[str]) -> OwnModel:
    """The model with its features named as the job names them, and measured against the limits."""
    schema = model.schema
    if schema.named:
        listed = pd.DataFrame(columns=list(features))
        places = find_columns(listed, schema.features, "the job", needed_by="the model")
        for place in set(range(len(features))) - set(places):
            raise InputError(f"the model lacks the job's feature {quoted(features[place])}")
        features = [features[place] for place in places]
    elif len(features) != len(schema.features):
        raise InputError(
            f"the job lists {len(features)} features and the model takes {len(schema.features)}"
        )
    schema = schema.model_copy(update={"features": tuple(features), "named": True})
    facts = ModelFacts(layout=schema, sizes=measure(model))
    if len(facts.model_dump_json().encode()) > MOST_ANNOUNCED_BYTES:
        raise InputError(
            "the model's names and category labels take more than the limit of "
            f"{MOST_ANNOUNCED_BYTES >> 20} MiB"
        )
    return OwnModel(replace(model, schema=schema), facts)
