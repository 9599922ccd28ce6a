"""Whether the order of the top features holds: proved, refuted by an example, or neither."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from veilshap.auditing.bounds import Bounds
from veilshap.auditing.boxes import Floats
from veilshap.auditing.findings import Verdict
from veilshap.auditing.goals import Overtake
from veilshap.auditing.greedy import greedy_search
from veilshap.auditing.measures import ranking
from veilshap.auditing.search import Best, Problem

_CONTESTS_TRIED = 3


@dataclass(frozen=True)
class Order:
    top: NDArray[np.intp]
    contests: NDArray[np.intp]
    """Pairs of a leader and a chaser. The order holds exactly if every leader stays ahead."""

    @classmethod
    def of(cls, values: Floats, places: int) -> "Order":
        """A feature whose value is zero has no place to defend."""
        order = ranking(values)
        places = min(places, max(1, int(np.count_nonzero(values))))
        leaders = order[np.minimum(np.arange(len(order) - 1), places - 1)]
        return cls(order[:places], np.c_[leaders, order[1:]])

    def upset(self, values: Floats) -> tuple[int, int] | None:
        """The first leader and chaser that have changed places."""
        ahead, behind = np.abs(values)[self.contests.T]
        lost = self.contests[behind > ahead + 1e-9 * np.abs(values).max()]
        return (int(lost[0, 0]), int(lost[0, 1])) if len(lost) else None


def judge(
    problem: Problem, order: Order, bounds: Bounds, found: Best | None
) -> tuple[Verdict, Best | None]:
    """The verdict and, if broken, its witness. `found` is a search's result within the limits."""
    open_contests = np.flatnonzero(bounds.leads <= 0)
    if not len(open_contests):
        return "certified", None
    sizes = np.abs(problem.original)[order.contests[open_contests]]
    closest = open_contests[np.argsort(sizes[:, 0] - sizes[:, 1], kind="stable")]
    for leader, chaser in order.contests[closest[:_CONTESTS_TRIED]]:
        sign = -1 if problem.original[chaser] < 0 else 1
        for way in (sign,) if problem.subject.is_global else (sign, -sign):
            goal = Overtake(problem.original, leader, chaser, way)
            # Ranks play no part in this goal, so the loss must weigh its distance.
            attempt = greedy_search(
                replace(problem, goal=goal, loss=replace(problem.loss, alpha=1))
            )
            if order.upset(attempt.values):
                return "broken", attempt
    return ("broken", found) if found and order.upset(found.values) else ("unknown", None)
