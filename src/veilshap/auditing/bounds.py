"""What no change within the limits can exceed, and what chance alone does.

A SHAP value is a mean over the background rows, so its extremes come from dropping the largest or
the smallest terms. Where cells may move, each term is first replaced by an interval.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.auditing.boxes import Floats
from veilshap.auditing.explainers import RangeExplainer, row_blocks
from veilshap.auditing.moving import Moving
from veilshap.auditing.search import Problem

RESAMPLES = 200


@dataclass(frozen=True)
class Bounds:
    ends: Floats | None
    """(2, features), or None where the explainer cannot give sound bounds."""
    leads: Floats
    """For each contest, a lower bound on |leader| - |chaser|; -inf if there is none."""
    resampled: Floats
    """The explanation on each resample of the background: (resamples, features)."""


def bound(problem: Problem, contests: NDArray[np.intp]) -> Bounds:
    """`contests` holds pairs of features: (contests, leader and chaser)."""
    subject, cells = problem.subject, problem.columns.cells
    rows, explainer = subject.explained(cells), subject.explainer
    can_move = problem.limits.reach > 0 and problem.columns.is_free.any()
    moving = (
        Moving(problem, explainer) if can_move and isinstance(explainer, RangeExplainer) else None
    )
    random = np.random.default_rng(problem.seed)
    draws = random.multinomial(len(cells), np.ones(len(cells)) / len(cells), RESAMPLES) / len(cells)
    # A row that is explained as well counts as often as it is drawn.
    weights = draws if subject.rows is None else np.full((RESAMPLES, len(rows)), 1 / len(rows))

    resampled = np.zeros((RESAMPLES, cells.shape[1]))
    separately: _Method = _RowByRow(problem, contests)
    methods = [separately, _Together(problem, contests)] if subject.is_global else [separately]
    for block in row_blocks(len(rows), cells):
        terms = explainer.pairs(rows[block], cells)
        means = (terms.reshape(-1, len(cells)) @ draws.T).reshape(*terms.shape[:2], -1)
        sizes = np.abs(means) if subject.is_global else means
        resampled += np.einsum("xfr,rx->rf", sizes, weights[:, block])
        low, high = moving.ranges(block) if moving else (terms, terms)
        if subject.is_global:  # only sizes matter, so each value is turned positive
            is_negative = terms.sum(axis=2, keepdims=True) < 0
            low, high = np.where(is_negative, -high, low), np.where(is_negative, -low, high)
        for method in methods:
            method.add(block, low, high)
        problem.progress("Bounding", min(block.stop, len(rows)), len(rows))
    if not explainer.is_exact or (can_move and not moving):
        return Bounds(None, np.full(len(contests), -np.inf), resampled)

    features = cells.shape[1]
    floors = np.max([method.floors() for method in methods], axis=0)
    floors -= 1e-10 * np.abs(floors[: 2 * features]).max()  # for rounding
    low, negated_high, leads = np.split(floors, [features, 2 * features])
    ends = np.array([low, -negated_high])
    return Bounds(ends.clip(0) if subject.is_global else ends, leads, resampled)


class _Method(ABC):
    def __init__(self, problem: Problem, contests: NDArray[np.intp]) -> None:
        self._subject, self._drop = problem.subject, problem.limits.drop
        self._leaders, self._chasers = contests.T
        self._unexplained = self._drop if problem.subject.rows is None else 0
        self._by_row: list[Floats] = []

    @abstractmethod
    def add(self, block: slice, low: Floats, high: Floats) -> None:
        """Take in the terms of some explained rows: (rows, features, background rows)."""

    def floors(self) -> Floats:
        """Lower bounds on each value, on each negated value, and on each lead."""
        return _least_mean(np.concatenate(self._by_row).T, self._unexplained)


class _RowByRow(_Method):
    """As if each explained row could drop rows of its own. Exact for a single one."""

    def add(self, block: slice, low: Floats, high: Floats) -> None:
        least, most = _least_mean(low, self._drop), -_least_mean(-high, self._drop)
        if self._subject.is_global:
            least, most = np.maximum(0, np.maximum(least, -most)), np.maximum(-least, most)
        # |A| - |B| is the greater of A - |B| and -A - |B|. Both values lose the same rows.
        chasers = high[:, self._chasers], -low[:, self._chasers]
        leads = [
            [_least_mean(ahead - behind, self._drop) for behind in chasers]
            for ahead in (low[:, self._leaders], -high[:, self._leaders])
        ]
        self._by_row.append(np.hstack([least, -most, np.min(leads, axis=1).max(axis=0)]))


class _Together(_Method):
    """All explained rows lose the same background rows, and importance is nearly linear in those.

    |v| is at least v, and at most v plus twice the farthest that v can fall below zero.
    """

    def __init__(self, problem: Problem, contests: NDArray[np.intp]) -> None:
        super().__init__(problem, contests)
        rows, features = problem.columns.cells.shape
        self._total = np.zeros(2 * features + len(contests))
        self._at_stake = np.zeros((len(self._total), rows))

    def add(self, block: slice, low: Floats, high: Floats) -> None:
        terms = np.hstack([low, -high, low[:, self._leaders] - high[:, self._chasers]])
        self._total += terms.sum(axis=(0, 2))
        self._at_stake += terms.sum(axis=0)
        if self._unexplained:
            # A dropped row takes its own explanation too. Pairs of dropped rows are then counted
            # twice, and at worst they are its most negative terms.
            worst = np.partition(terms, self._drop - 1)[..., : self._drop].clip(max=0)
            self._at_stake[:, block] += (terms.sum(axis=2) - worst.sum(axis=2)).T
        falls = 2 * _least_mean(low, self._drop).clip(max=0)
        self._by_row.append(np.hstack([np.zeros_like(falls), falls, falls[:, self._chasers]]))

    def floors(self) -> Floats:
        kept = self._at_stake.shape[1] - np.arange(self._drop + 1)
        explained = kept if self._subject.rows is None else len(self._subject.rows)
        largest = -np.sort(-self._at_stake)[:, : self._drop]
        left = np.c_[self._total, -largest].cumsum(axis=1)
        return (left / (kept * explained)).min(axis=1) + super().floors()


def _least_mean(terms: Floats, drop: int) -> Floats:
    """The least mean along the last axis with up to `drop` terms left out."""
    kept = terms.shape[-1] - drop
    return (np.partition(terms, kept - 1)[..., :kept] if drop else terms).mean(axis=-1)
