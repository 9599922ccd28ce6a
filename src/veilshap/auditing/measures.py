"""Distances between explanations, and between backgrounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from veilshap.auditing.boxes import Floats
from veilshap.auditing.kernels import count_discordant

_BINS = 8


def ranking(values: Floats) -> NDArray[np.intp]:
    """The features from the largest |value| down. Ties keep the order of the columns."""
    return np.argsort(-np.abs(values), kind="stable")


def kendall_distance(first: Floats, second: Floats) -> float:
    """The share of the pairs of features that the two order differently by |value|."""
    pairs = len(first) * (len(first) - 1) // 2
    return count_discordant(np.abs(first), np.abs(second)) / max(pairs, 1)


def weighted_distance(first: Floats, second: Floats) -> float:
    """How far each rank of `first` is displaced, weighted by 2^-rank; 1 for the reverse order."""
    ranks = np.arange(len(first))
    order = np.lexsort((-np.abs(second), -np.abs(first)))  # a tie in `first` costs nothing
    displaced = np.abs(np.argsort(ranking(second[order])) - ranks)
    weights = 0.5**ranks
    return float(weights @ displaced / max(weights @ np.abs(ranks[::-1] - ranks), 1))


@dataclass(frozen=True)
class Histogram:
    """One column of two backgrounds."""

    marks: list[object]
    """The categories or, for numbers, the edges of equal bins over their joint range."""
    is_category: bool
    shares: Floats
    """(before and after, bins + 1). The last bin is for missing and infinite cells."""

    @classmethod
    def of(cls, before: Floats, after: Floats, labels: Sequence[object] | None) -> Self:
        present = [column[np.isfinite(column)] for column in (before, after)]
        seen = np.unique(np.concatenate(present))
        if is_category := labels is not None or len(seen) < 2:
            counts = [np.bincount(seen.searchsorted(part), minlength=len(seen)) for part in present]
            names = [*(labels or ()), "other"]
            marks = [f"{code:g}" if labels is None else names[int(code)] for code in seen]
        else:
            edges = np.linspace(seen[0], seen[-1], _BINS + 1)
            # A value on an edge counts to the bin below, as in the paper.
            counts = [
                np.bincount(edges[1:-1].searchsorted(part), minlength=_BINS) for part in present
            ]
            marks = edges.tolist()
        sizes = np.array([[len(before)], [len(after)]])
        missing = sizes - np.sum(counts, axis=1, keepdims=True)
        return cls(marks, is_category, np.hstack([counts, missing]) / sizes)

    @property
    def divergence(self) -> float:
        """Jensen-Shannon, in nats."""
        return float(rel_entr(self.shares, self.shares.mean(axis=0)).sum() / 2)
