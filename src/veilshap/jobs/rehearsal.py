"""A job on one machine: throwaway identities, and every party a process of its own on loopback."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from veilshap.errors import InputError
from veilshap.jobs.inputs import Encoded, Inputs, Table
from veilshap.jobs.job import FORMAT_VERSION
from veilshap.jobs.jobfile import build_job
from veilshap.jobs.loading import load_table, own_model
from veilshap.jobs.party import Seat
from veilshap.jobs.results import Result, Stats
from veilshap.jobs.supervisor import Brief, supervise
from veilshap.models import load_model
from veilshap.net.identity import Identity
from veilshap.net.meeting import Address, listen
from veilshap.trees.progress import Progress

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Setting:
    parties: int
    security: str
    data_owner: str = "data-owner"
    model_owner: str = "model-owner"

    def __post_init__(self) -> None:
        if self.parties not in (2, 3):
            raise InputError(f"parties must be 2 or 3, not {self.parties!r}")

    @property
    def names(self) -> tuple[str, ...]:
        """In the order in which they take the files that belong to different parties."""
        return (self.data_owner, self.model_owner, "helper")[: self.parties]


def rehearse_model(
    setting: Setting,
    terms: Mapping[str, Any],
    model: Any,
    data: Any,
    backgrounds: Sequence[Any],
    progress: Progress,
) -> tuple[Result, Stats, Table]:
    """A model's owner and the data's, who gets the result. Also returns the rows, as read."""
    if len(backgrounds) > setting.parties:
        raise InputError(
            f"each background belongs to a different party, so {setting.parties} parties "
            f"cannot give {len(backgrounds)}"
        )
    loaded = load_model(model)
    table = load_table(data, "data")
    features = list(loaded.schema.select(table.cells, table.source).columns)
    owned = own_model(loaded, features)
    # Where neither the model nor the rows have names, all columns go by position.
    named = loaded.schema.named or tuple(features) != loaded.schema.features
    schema = owned.facts.layout.model_copy(update={"named": named})
    rows = Encoded(table.encode(loaded.schema))
    pooled = {
        name: Encoded(load_table(background, "background").encode(schema))
        for name, background in zip(setting.names, backgrounds, strict=False)
    }
    inputs = {
        name: Inputs(
            model=owned if name == setting.model_owner else None,
            data=rows if name == setting.data_owner else None,
            background=pooled.get(name),
        )
        for name in setting.names
    }
    roles = {
        "model": setting.model_owner,
        "data": setting.data_owner,
        "features": features,
        "max_rows": len(rows.values),
    } | ({"background": list(pooled)} if pooled else {})
    result, stats = rehearse(setting, {**terms, **roles}, inputs, progress)
    return result, stats, Table(loaded.schema.select(table.cells, table.source), table.source)


def rehearse(
    setting: Setting, terms: Mapping[str, Any], inputs: Mapping[str, Inputs], progress: Progress
) -> tuple[Result, Stats]:
    """Run a job's terms among the setting's parties. The data owner is the recipient."""
    identities = {name: Identity.create(name, timedelta(days=1)) for name in setting.names}
    with ExitStack() as stack:
        # The ports are open before the processes start, so no other program can take them.
        listeners = {
            name: stack.enter_context(listen(Address(_LOOPBACK, 0)))
            for name in sorted(setting.names)[:-1]
        }
        contacts = {
            name: {
                "certificate": identity.certificate,
                "address": Address(*listeners[name].getsockname()) if name in listeners else None,
            }
            for name, identity in identities.items()
        }
        job = build_job(
            {
                "version": FORMAT_VERSION,
                "security": setting.security,
                "parties": contacts,
                "recipients": setting.data_owner,
                **terms,
            }
        )
        briefs = [
            Brief(Seat(job, name, identities[name]), inputs[name], listeners.get(name))
            for name in setting.names
        ]
        outcomes = supervise(briefs, progress)
    result = outcomes[setting.data_owner].result
    assert result
    return result, Stats.of_all([outcome.stats for outcome in outcomes.values()])
