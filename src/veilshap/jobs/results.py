"""What a party takes away from a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from veilshap.models import Schema
from veilshap.stored.format import Share
from veilshap.trees.sizes import ModelSizes

# Values are normally right to 1e-5 of the largest, and the bound is a worst case.
_TOLERABLE_ERROR = 1e-3
_MOST_NAMED = 3
_SUBJECTS = {
    "column": 'column "{}"',
    "prediction": "the predictions",
    "interaction": "how the features combine",
}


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


class Comparison(BaseModel, frozen=True):
    """One test of the reference check, on the feature or the output `name`."""

    subject: str
    name: str
    statistic: float
    p_value: float
    threshold: float
    flagged: bool


class ReferenceCheck(BaseModel, frozen=True):
    """The background against `rows` rows of `owner`, with false alarms at most at `level`."""

    owner: str
    rows: int
    level: float
    flagged: bool
    tests: tuple[Comparison, ...]

    def verdict(self) -> str:
        reference = f"the reference, {self.rows:,} row{'s' * (self.rows > 1)} from {self.owner}"
        level = f"at the {self.level:.0%} level"
        if not self.flagged:
            return f"the background passed the check against {reference}, {level}"
        flagged = sorted((test for test in self.tests if test.flagged), key=lambda t: t.p_value)
        named = [
            f"{_SUBJECTS[test.subject].format(test.name)} (p = {test.p_value:.1g})"
            for test in flagged[:_MOST_NAMED]
        ]
        more = f" and {len(flagged) - len(named)} more" * (len(flagged) > len(named))
        return f"the background is flagged {level}. It differs from {reference}, in " + (
            f"{', '.join(named)}{more}"
        )


class Receipt(BaseModel, frozen=True):
    """The public facts of a run, which a recipient keeps with the result."""

    version: int = 1
    job_digest: str
    run_id: str
    shard_run_ids: tuple[str, ...] | None = None
    task: str
    security: str
    parties: dict[str, str] = Field(description="The SHA-256 fingerprint of each certificate.")
    model_owner: str
    model_fingerprint: str | None = None
    model_origin: str | None = None
    data_owner: str
    recipients: tuple[str, ...]
    model_sizes: ModelSizes
    rows: int
    background: Background | None = None
    reference: ReferenceCheck | None = None
    method: str | None = None
    samples: int | None = None
    importance: bool | None = None
    error_bound: float | None = None


@dataclass(frozen=True)
class Result:
    """Raw predictions (rows, outputs). If explained, values (rows, features, outputs) and base.

    Or only the `importance` (features, outputs). Sampled figures have `standard_errors` like them.
    """

    receipt: Receipt
    schema: Schema
    prediction: NDArray[np.float64] | None = None
    values: NDArray[np.float64] | None = None
    base: NDArray[np.float64] | None = None
    importance: NDArray[np.float64] | None = None
    standard_errors: NDArray[np.float64] | None = None
    #: Each row's leaf support, where a job asks for it.
    support: NDArray[np.float64] | None = None

    @classmethod
    def joined(cls, batches: Sequence["Result"]) -> "Result":
        """The batches of one run as one result."""
        first = batches[0]
        counts = [batch.receipt.rows for batch in batches]
        bounds = [b.receipt.error_bound for b in batches if b.receipt.error_bound is not None]
        totals = {
            "rows": sum(counts),
            "error_bound": max(bounds, default=None),
            "shard_run_ids": tuple(i for b in batches for i in b.receipt.shard_run_ids or ())
            or None,
        }
        arrays = {
            field: [getattr(batch, field) for batch in batches]
            for field in ("prediction", "values", "importance", "standard_errors", "support")
            if getattr(first, field) is not None
        }
        joined: dict[str, Any] = {"receipt": first.receipt.model_copy(update=totals)}
        for field, parts in arrays.items():
            if first.importance is None:
                joined[field] = np.concatenate(parts)
            elif field == "importance":
                joined[field] = np.average(parts, axis=0, weights=counts)
            else:
                joined[field] = np.sqrt(np.average(np.square(parts), axis=0, weights=counts))
        return replace(first, **joined)

    def warnings(self) -> list[str]:
        """What a recipient must hear before relying on the result."""
        check = self.receipt.reference
        verdict = f"{check.verdict()}." if check and check.flagged else None
        return [warning for warning in (verdict, self._imprecision()) if warning]

    def _imprecision(self) -> str | None:
        """A warning, if rounding could hide real attributions."""
        bound = self.receipt.error_bound
        values = self.importance if self.values is None else self.values
        if values is None or bound is None:
            return None
        largest = np.abs(values).max()
        if bound <= _TOLERABLE_ERROR * largest:
            return None
        return (
            f"the values may be off by {bound:.2g}, and the largest is only {largest:.2g}. "
            "The model has leaves far larger than its attributions, which can hide real ones."
        )


@dataclass(frozen=True)
class Stored:
    """A party's share of a new model and, if the job reveals it to that party, the tree."""

    share: Share
    tree: str | None = None


@dataclass(frozen=True)
class Outcome:
    """The result is None at a party that is no recipient, and in jobs that store a model."""

    result: Result | None
    stats: Stats
    stored: Stored | None = None
