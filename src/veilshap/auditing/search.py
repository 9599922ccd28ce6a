"""What both searches are given, and what they keep."""

from dataclasses import dataclass, field

import numpy as np

from veilshap.auditing.boxes import Floats
from veilshap.auditing.columns import Background, Columns, Limits
from veilshap.auditing.goals import Goal, Loss
from veilshap.auditing.subject import Subject
from veilshap.trees.progress import Progress


@dataclass(frozen=True)
class Problem:
    subject: Subject
    columns: Columns
    original: Floats
    goal: Goal
    loss: Loss
    limits: Limits
    seed: int
    progress: Progress

    @property
    def budget(self) -> float:
        """A little under the limit, which then holds in the user's own float type too."""
        return self.limits.budget * (1 - 1e-5)


@dataclass
class Best:
    """The best background so far, and its loss after each step of the search."""

    problem: Problem
    background: Background = field(init=False)
    values: Floats = field(init=False)
    losses: list[float] = field(init=False)

    def __post_init__(self) -> None:
        self.background = Background.whole(self.problem.columns.cells)
        self.values = self.problem.original
        self.losses = [self.problem.loss(self.problem.goal, self.values)]

    def offer(self, background: Background, values: Floats) -> None:
        loss = self.problem.loss(self.problem.goal, values)
        if loss < self.losses[-1]:
            self.background = Background(np.array(background.cells), background.kept)
            self.values = values
        self.losses.append(min(loss, self.losses[-1]))
