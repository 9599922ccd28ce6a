"""A secret model, prepared once and applied to each batch of the data owner's rows."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from veilshap.crypto.checks import require
from veilshap.jobs.inputs import Inputs
from veilshap.jobs.job import MOST_ROWS, ModelJob
from veilshap.jobs.party import Party
from veilshap.jobs.results import Receipt, Result
from veilshap.jobs.shards.sealing import SealedRows
from veilshap.jobs.shards.spreading import Spreader
from veilshap.jobs.tasks.storing import announce_model, announce_stored, start_engine
from veilshap.stored.format import Header
from veilshap.stored.shares import load
from veilshap.trees.rows import Rows
from veilshap.trees.sharing import SecretModel, share_model


class RowCount(BaseModel, frozen=True, extra="forbid"):
    """The size of the next batch. Zero ends the run."""

    rows: int = Field(ge=0, le=MOST_ROWS, strict=True)


class Batches(ABC):
    def __init__(self, party: Party, inputs: Inputs) -> None:
        assert isinstance(party.job, ModelJob)
        self.party = party
        self.job = party.job
        self.recipients = [self.job.number(name) for name in self.job.recipients]
        self.rows_done = 0
        self._inputs = inputs
        # Python 3.11's cached_property would hold one lock for all runs, while it waits on a peer.
        self._model: SecretModel | None = None
        self._spreader: Spreader | None = None
        #: The rows of each party that gives a background.
        self.background: dict[str, Rows] = {}
        self._origin: str | None = None
        if inputs.shard:
            facts = inputs.shard.facts
        elif self.job.fingerprint:
            facts, self._header_text = announce_stored(party, self.job, inputs.share)
            self._origin = Header.model_validate_json(self._header_text).origin
        else:
            facts = announce_model(party, self.job.model[0], inputs.model)
        self._facts, self.schema, self.sizes = facts, facts.layout, facts.sizes

    @abstractmethod
    def compute(self, rows: Rows) -> Result | None:
        """One batch's result, at its recipients."""

    def run(self) -> Result | None:
        """The whole job. The data owner has one batch; the others serve as many as come."""
        if shard := self._inputs.shard:
            return self.compute(SealedRows.of(self.party, self.job.data, shard.rows))
        if self._inputs.data:
            result = self.submit(self._inputs.data.encode(self.schema))
            self.finish()
            return result
        results = []
        while (rows := self.announce_rows(self.job.data, None)).count:
            require("row limit", self.rows_done + rows.count <= self.job.max_rows, self.job.data)
            if result := self._compute_counted(rows):
                results.append(result)
        require("at least one row", self.rows_done > 0, self.job.data)
        return Result.joined(results) if results else None

    def submit(self, values: NDArray[np.float64]) -> Result | None:
        """The data owner's next batch."""
        return self._compute_counted(self.announce_rows(self.job.data, values))

    def finish(self) -> None:
        """The data owner has no more batches."""
        self.party.announce(self.job.data, RowCount, RowCount(rows=0))

    def announce_rows(self, owner: str, values: NDArray[np.float64] | None) -> Rows:
        own_count = None if values is None else RowCount(rows=len(values))
        count = self.party.announce(owner, RowCount, own_count).rows
        return Rows(self.job.number(owner), count, values)

    @property
    def model(self) -> SecretModel:
        """Shared on first use, once the first public sizes have passed their checks."""
        self._model = self._model or self._share_model()
        return self._model

    def _share_model(self) -> SecretModel:
        self.party.progress("Sharing the model", 0, 1)
        engine, inputs, me = start_engine(self.party), self._inputs, self.party.network.me
        if inputs.shard:
            raw = inputs.shard.model.open(engine, self.party.network)
            return SecretModel.of(engine, self.sizes, raw)
        if self.job.fingerprint:
            return load(engine, self._header_text, self.job.names, inputs.share, me)
        own = inputs.model.secret if inputs.model else None
        return share_model(engine, self.job.number(self.job.model[0]), self.sizes, own)

    def receipt(self, rows: Rows) -> Receipt:
        return Receipt(
            job_digest=self.job.digest().hex(),
            run_id=self.party.network.run_id.hex(),
            task=self.job.task,
            security=self.job.security,
            parties=self.job.fingerprints(),
            model_owner=" and ".join(self.job.model),
            model_fingerprint=self.job.fingerprint,
            model_origin=self._origin,
            data_owner=self.job.data,
            recipients=self.job.recipients,
            model_sizes=self.sizes,
            rows=rows.count,
        )

    def _compute_counted(self, rows: Rows) -> Result | None:
        self.rows_done += rows.count
        if not self.party.cluster:
            return self.compute(rows)
        if not self._spreader:
            self._spreader = Spreader(self.party, self._facts, self.model, self.background)
        return self._spreader.compute(rows, self.receipt(rows))
