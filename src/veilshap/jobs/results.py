"""What a party takes away from a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from veilshap.models import Schema
from veilshap.trees.sizes import ModelSizes

# Values are normally right to 1e-5 of the largest, and the bound is a worst case.
_TOLERABLE_ERROR = 1e-3


class Stats(BaseModel, frozen=True):
    """From the connection to the result, all preprocessing included."""

    seconds: float
    cpu_seconds: float
    bytes_sent: int
    rounds: int
    peak_rss_bytes: int

    @classmethod
    def of_all(cls, parties: Sequence["Stats"]) -> "Stats":
        return cls(
            seconds=max(party.seconds for party in parties),
            cpu_seconds=sum(party.cpu_seconds for party in parties),
            bytes_sent=sum(party.bytes_sent for party in parties),
            rounds=max(party.rounds for party in parties),
            peak_rss_bytes=max(party.peak_rss_bytes for party in parties),
        )


class Background(BaseModel, frozen=True):
    """Whose background an explanation used. A path-dependent one has no rows."""

    description: str
    rows: dict[str, int]


class Receipt(BaseModel, frozen=True):
    """The public facts of a run, which a recipient keeps with the result."""

    version: int = 1
    job_digest: str
    run_id: str
    task: str
    security: str
    parties: dict[str, str] = Field(description="The SHA-256 fingerprint of each certificate.")
    model_owner: str
    data_owner: str
    recipients: tuple[str, ...]
    model_sizes: ModelSizes
    rows: int
    background: Background | None = None
    error_bound: float | None = None


@dataclass(frozen=True)
class Result:
    """Raw predictions (rows, outputs). If explained, values (rows, features, outputs) and base."""

    receipt: Receipt
    schema: Schema
    prediction: NDArray[np.float64]
    values: NDArray[np.float64] | None = None
    base: NDArray[np.float64] | None = None

    @classmethod
    def joined(cls, batches: Sequence["Result"]) -> "Result":
        """The batches of one run as one result."""
        first = batches[0]
        prediction = np.concatenate([batch.prediction for batch in batches])
        values = [batch.values for batch in batches if batch.values is not None]
        bounds = [b.receipt.error_bound for b in batches if b.receipt.error_bound is not None]
        totals = {"rows": len(prediction), "error_bound": max(bounds, default=None)}
        receipt = first.receipt.model_copy(update=totals)
        joined_values = np.concatenate(values) if values else None
        return cls(receipt, first.schema, prediction, joined_values, first.base)

    def imprecision(self) -> str | None:
        """A warning, if rounding could hide real attributions."""
        bound = self.receipt.error_bound
        if self.values is None or bound is None:
            return None
        largest = np.abs(self.values).max()
        if bound <= _TOLERABLE_ERROR * largest:
            return None
        return (
            f"the values may be off by {bound:.2g}, and the largest is only {largest:.2g}. "
            "The model has leaves far larger than its attributions, which can hide real ones."
        )


@dataclass(frozen=True)
class Outcome:
    """The result is None at a party that is no recipient."""

    result: Result | None
    stats: Stats
