"""What no change within the limits can exceed, and what chance alone does.

A SHAP value is a mean over the background rows, so its extremes come from dropping the largest or
the smallest terms. Where cells may move, each term is first replaced by an interval.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.auditing.boxes import Boxes, Floats, blocks
from veilshap.auditing.explainers import RangeExplainer, row_blocks
from veilshap.auditing.search import Problem

RESAMPLES = 200
_ENUMERATION_WORK = 10**9
_MOST_POINTS = 20_000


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
    subject, cells, drop = problem.subject, problem.columns.cells, problem.limits.drop
    rows, explainer = subject.explained(cells), subject.explainer
    can_move = problem.limits.reach > 0 and problem.columns.is_free.any()
    moving = (
        _Moving(problem, explainer) if can_move and isinstance(explainer, RangeExplainer) else None
    )
    random = np.random.default_rng(problem.seed)
    draws = random.multinomial(len(cells), np.ones(len(cells)) / len(cells), RESAMPLES) / len(cells)
    # A row that is explained as well counts as often as it is drawn.
    weights = draws if subject.rows is None else np.full((RESAMPLES, len(rows)), 1 / len(rows))

    resampled = np.zeros((RESAMPLES, cells.shape[1]))
    ends, leads = [], []
    for block in row_blocks(len(rows), cells):
        terms = explainer.pairs(rows[block], cells)
        means = (terms.reshape(-1, len(cells)) @ draws.T).reshape(*terms.shape[:2], -1)
        sizes = np.abs(means) if subject.is_global else means
        resampled += np.einsum("xfr,rx->rf", sizes, weights[:, block])
        low, high = moving.ranges(block) if moving else (terms, terms)
        ends.append([_least_mean(low, drop), -_least_mean(-high, drop)])
        leads.append(_least_leads(low, high, contests, drop))
        problem.progress("Bounding", min(block.stop, len(rows)), len(rows))
    if not explainer.is_exact or (can_move and not moving):
        return Bounds(None, np.full(len(contests), -np.inf), resampled)

    low, high = np.concatenate(ends, axis=1)
    if subject.is_global:
        low, high = np.maximum(0, np.maximum(low, -high)), np.maximum(-low, high)
    unexplained = drop if subject.rows is None else 0
    extremes = np.array([_least_mean(low.T, unexplained), -_least_mean(-high.T, unexplained)])
    rounding = 1e-10 * np.abs(extremes).max()
    least_leads = _least_mean(np.concatenate(leads).T, unexplained) - 2 * rounding
    extremes += [[-rounding], [rounding]]
    return Bounds(extremes.clip(0) if subject.is_global else extremes, least_leads, resampled)


def _least_mean(terms: Floats, drop: int) -> Floats:
    """The least mean along the last axis with up to `drop` terms left out."""
    kept = terms.shape[-1] - drop
    return (np.partition(terms, kept - 1)[..., :kept] if drop else terms).mean(axis=-1)


def _least_leads(low: Floats, high: Floats, contests: NDArray[np.intp], drop: int) -> Floats:
    """Lower bounds on |A| - |B|, which is the greater of A - |B| and -A - |B|: (rows, contests).

    Both values lose the same rows, so their difference is taken before any are dropped.
    """
    leaders, chasers = contests.T
    leads = [
        [_least_mean(ahead - behind, drop) for behind in (high[:, chasers], -low[:, chasers])]
        for ahead in (low[:, leaders], -high[:, leaders])
    ]
    return np.min(leads, axis=1).max(axis=0)


class _Moving:
    """Intervals for the terms of a background whose cells may move."""

    def __init__(self, problem: Problem, explainer: RangeExplainer) -> None:
        self._explainer, self._fixed = explainer, problem.subject.rows
        self._all = problem.columns.boxes(problem.limits.reach)
        self._distinct, self._places = self._all.distinct()

    def ranges(self, block: slice) -> Floats:
        """(2, explained rows, features, background rows)"""
        fixed = self._fixed
        rows = self._all[block] if fixed is None else Boxes(fixed[block], fixed[block])
        rows, places = rows.distinct()
        ranges = self._explainer.ranges(rows, self._distinct)
        if fixed is not None:
            self._make_exact(ranges, rows.low, len(fixed))
        return ranges[:, places][..., self._places]

    def _make_exact(self, ranges: Floats, rows: Floats, all_rows: int) -> None:
        """Where few thresholds cut a box, try every part: the leaves' extremes seldom coincide."""
        explainer = self._explainer
        work_a_point = explainer.pair_cost * all_rows * len(self._distinct)
        limit = min(_ENUMERATION_WORK // work_a_point, _MOST_POINTS)
        for box in range(len(self._distinct) if limit else 0):
            points = self._distinct.points(box, explainer.thresholds, limit)
            if points is not None:
                for block in blocks(len(rows), 2**20 // points.size):
                    terms = explainer.pairs(rows[block], points)
                    ranges[:, block, :, box] = terms.min(axis=2), terms.max(axis=2)
