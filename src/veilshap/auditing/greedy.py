"""A search for the most effect from the least change: drop rows, then move or swap single cells.

A tree's output changes only at its thresholds, so a cell need only go just across one. Each round
prices many steps by their rows' influence, takes the best for their cost, and checks the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from veilshap.auditing.boxes import Floats
from veilshap.auditing.columns import Background
from veilshap.auditing.search import Best, Problem

Indices = NDArray[np.intp]

_DROP_ROUNDS = 10
_MOVE_ROUNDS = 40
_LEAST_ROUNDS = 3
_IDLE_ROUNDS = 3
_WORK_ON_CHECKS = 10**9
_WORK_A_ROUND = 3 * 10**7
_CELLS_A_ROUND = 2**20
_SHORTLIST = 2000
_LEAST_GAIN = 1e-7


@dataclass(frozen=True)
class _Steps:
    """Each step gives new values to one cell or, for a swap, two: all (steps, cells)."""

    rows: Indices
    features: Indices
    values: Floats

    def __getitem__(self, which: Indices | NDArray[np.bool_] | list[int]) -> "_Steps":
        return _Steps(self.rows[which], self.features[which], self.values[which])


def greedy_search(problem: Problem) -> Best:
    search = _Search(problem)
    search.drop_rows()
    search.move_cells()
    return search.best


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._random = np.random.default_rng(problem.seed)
        self.best = Best(problem)
        self._now, self._values = self.best.background, self.best.values
        cells = problem.columns.cells
        self._row_cost = problem.subject.explainer.row_cost(len(problem.subject.explained(cells)))
        # Each round evaluates the whole background, so a large one gets fewer and bolder rounds.
        self._rounds = max(_LEAST_ROUNDS, _WORK_ON_CHECKS // (self._row_cost * len(cells)))

    def drop_rows(self) -> None:
        problem, count = self._problem, len(self._now.cells)
        while left := problem.limits.drop - (count - int(self._now.kept.sum())):
            if problem.goal.is_reached(self._values):
                return
            rows = self._now.rows
            influence = problem.subject.influence(rows, rows)
            effects = (influence.mean(axis=0) - influence) / (len(rows) - 1)
            quota = min(left, ceil(problem.limits.drop / min(_DROP_ROUNDS, self._rounds)))
            places = np.flatnonzero(self._now.kept)[:, None]
            chosen = self._choose(places, effects, np.ones(len(rows)), quota, patience=quota)
            if not self._take(places[chosen, 0], self._without):
                return
            problem.progress("Dropping rows", problem.limits.drop - left, problem.limits.drop)

    def move_cells(self) -> None:
        problem, columns = self._problem, self._problem.columns
        free = np.argwhere(columns.is_free & self._now.kept[:, None])
        if not len(free) or not problem.limits.reach:
            return
        explainer = problem.subject.explainer
        stops = [
            seen if columns.is_category[f] else columns.beside(explainer.thresholds[f], f)
            for f, seen in enumerate(columns.seen)
        ]
        rounds = min(_MOVE_ROUNDS, 4 * self._rounds)
        affordable = max(_WORK_A_ROUND // self._row_cost, len(columns.cells), 100)
        count = min(affordable, 16 * len(free), _CELLS_A_ROUND // len(stops))
        idle = 0
        for round_ in range(1, rounds + 1):
            if idle == _IDLE_ROUNDS or problem.goal.is_reached(self._values):
                return
            rows, features = free[self._random.integers(len(free), size=count)].T
            if problem.limits.swaps:
                steps = self._swaps(rows, features)
            else:
                steps = self._moves(rows, features, stops)
            # Early rounds wait for bargains; later ones must get on.
            patience = ceil(len(columns.cells) * round_ / rounds)
            idle = 0 if self._try(steps, patience) else idle + 1
            problem.progress("Moving cells", round_, rounds)

    def _moves(self, rows: Indices, features: Indices, stops: list[Floats]) -> _Steps:
        """Each cell goes to one of its column's stops, more often to a near one."""
        values = self._now.cells[rows, features]
        for feature in np.unique(features):
            here, ladder = features == feature, stops[feature]
            if self._problem.columns.is_category[feature]:
                values[here] = self._random.choice(ladder, here.sum())
            elif len(ladder):
                rungs = ((len(ladder) + 1) ** self._random.random(here.sum())).astype(int)
                up = ladder.searchsorted(values[here], "right") + rungs - 1
                down = ladder.searchsorted(values[here], "left") - rungs
                places = np.where(self._random.random(here.sum()) < 0.5, up, down)
                values[here] = ladder[places.clip(0, len(ladder) - 1)]
        steps = _Steps(rows[:, None], features[:, None], values[:, None])
        return steps[np.unique(np.c_[rows, features, values], axis=0, return_index=True)[1]]

    def _swaps(self, rows: Indices, features: Indices) -> _Steps:
        partners = self._random.choice(np.flatnonzero(self._now.kept), len(rows))
        pairs, both = np.c_[rows, partners], np.c_[features, features]
        return _Steps(pairs, both, self._now.cells[pairs[:, ::-1], both])

    def _try(self, steps: _Steps, patience: int) -> bool:
        problem, columns, cells = self._problem, self._problem.columns, self._now.cells
        permitted = columns.permits(steps.values, steps.rows, steps.features, problem.limits.reach)
        steps = steps[(permitted & (steps.values != cells[steps.rows, steps.features])).all(axis=1)]
        if not len(steps.rows):
            return False
        before, after = (
            columns.distance(values, steps.rows, steps.features).sum(axis=1)
            for values in (cells[steps.rows, steps.features], steps.values)
        )
        touched, places = np.unique(steps.rows.ravel(), return_inverse=True)
        changed = cells[steps.rows.ravel()]
        changed[np.arange(len(changed)), steps.features.ravel()] = steps.values.ravel()
        influence = problem.subject.influence(np.vstack([changed, cells[touched]]), self._now.rows)
        shifts = influence[: len(changed)] - influence[len(changed) :][places]
        effects = shifts.reshape(*steps.rows.shape, -1).sum(axis=1) / self._now.kept.sum()
        funds = problem.budget - columns.movement(self._now).sum()
        chosen = self._choose(steps.rows, effects, after - before, funds, patience)
        return self._take(chosen, lambda which: self._with(steps[which]))

    def _choose(
        self, rows: Indices, effects: Floats, costs: Floats, funds: float, patience: int
    ) -> Indices:
        """The steps with the most gain for their cost, at most one for each row.

        After `patience` steps it stops at the first that is not half as good as the best.
        """
        goal, values = self._problem.goal, self._values
        pool = np.flatnonzero(costs <= funds)
        chosen: list[int] = []
        first_ratio = 0.0
        while len(pool) and not goal.is_reached(values):
            gains = goal.slope(values) - goal.slope(values + effects[pool])
            ratios = np.where(gains > _LEAST_GAIN, gains / np.maximum(costs[pool], 1e-3), 0)
            step, ratio = pool[ratios.argmax()], ratios.max()
            if not ratio or (len(chosen) >= patience and ratio < first_ratio / 2):
                break
            if not chosen:
                first_ratio = ratio
                pool = pool[np.argsort(-ratios, kind="stable")[:_SHORTLIST]]
            chosen.append(step)
            values, funds = values + effects[step], funds - costs[step]
            shares_row = (rows[pool, :, None] == rows[step]).any(axis=(1, 2))
            pool = pool[~shares_row & (costs[pool] <= funds)]
        return np.array(chosen, np.intp)

    def _take(self, chosen: Indices, apply: Callable[[Indices], Background]) -> bool:
        """Take the steps or, if their true effect is no gain, fewer of them."""
        goal = self._problem.goal
        while len(chosen):
            trial = apply(chosen)
            values = self._problem.subject.values(trial.rows)
            if goal.slope(values) < goal.slope(self._values):
                self._now, self._values = trial, values
                self.best.offer(trial, values)
                return True
            chosen = chosen[: len(chosen) // 2]
        return False

    def _without(self, rows: Indices) -> Background:
        kept = self._now.kept.copy()
        kept[rows] = False
        return Background(self._now.cells, kept)

    def _with(self, steps: _Steps) -> Background:
        cells = self._now.cells.copy()
        cells[steps.rows, steps.features] = steps.values
        return Background(cells, self._now.kept)
