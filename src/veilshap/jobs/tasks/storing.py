"""How a model enters a run, from its owner or from stored shares, and how it is stored."""

from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from veilshap import engines
from veilshap.crypto.checks import require
from veilshap.engines import Bits, Engine
from veilshap.errors import CheatingDetected
from veilshap.jobs.inputs import ModelFacts, OwnModel
from veilshap.jobs.job import ModelJob
from veilshap.jobs.party import Party
from veilshap.models import Schema
from veilshap.stored import shares
from veilshap.stored.format import Header, Share, fingerprint
from veilshap.trees.sizes import ModelSizes


class HeaderText(BaseModel, frozen=True, extra="forbid"):
    text: bytes


def start_engine(party: Party) -> Engine:
    return engines.protocol(len(party.job.parties), party.job.security)(party.network)


def announce_model(party: Party, owner: str, own: OwnModel | None) -> ModelFacts:
    facts = party.announce(owner, ModelFacts, own.facts if own else None)
    require("agreed columns", party.job.disagreement(facts.layout) is None, owner)
    # Only training makes this layout, and only there does a leaf's support mean anything.
    require("well-formed announcement", facts.sizes.layout != "paths", owner)
    return facts


def keep_share(
    party: Party,
    engine: Engine,
    schema: Schema,
    sizes: ModelSizes,
    raw: Mapping[str, Bits],
    origin: str,
) -> Share:
    party.progress("Storing shares", 0, 1)
    holders, run_id = party.job.names, party.network.run_id.hex()
    origin = f"{origin}, with {party.job.security} security"
    header = Header(layout=schema, sizes=sizes, holders=holders, origin=origin, run_id=run_id)
    return shares.store(engine, header, raw, party.network.me)


def announce_stored(party: Party, job: ModelJob, own: Share | None) -> tuple[ModelFacts, bytes]:
    """The facts and the header of the model that the job names, also for a party with no share."""
    speaker = job.model[0]
    text = party.announce(
        speaker, HeaderText, HeaderText(text=own.header_text) if own else None
    ).text
    require("agreed model", fingerprint(text) == job.fingerprint, speaker)
    try:
        header = Header.model_validate_json(text)
        facts = ModelFacts(layout=header.named(job.features), sizes=header.sizes)
    except ValidationError:
        raise CheatingDetected("well-formed announcement", speaker) from None
    require("agreed model", header.holders == job.model, speaker)
    require("agreed columns", job.disagreement(facts.layout) is None, speaker)
    return facts, text
