"""What a search wants from the explanation. Less is better, for every distance and loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from veilshap.auditing.boxes import Floats

Ranking = Callable[[Floats, Floats], float]

_CLOSE_ENOUGH = 1e-3


@dataclass(frozen=True)
class Loss:
    """`alpha` times a distance between values, plus `1 - alpha` times one between rankings."""

    alpha: float
    between_rankings: Ranking

    def __call__(self, goal: "Goal", values: Floats) -> float:
        ranks = goal.rank_distance(values, self.between_rankings)
        return float(self.alpha * goal.distance(values) + (1 - self.alpha) * ranks)


class Goal(ABC):
    @abstractmethod
    def distance(self, values: Floats) -> Floats:
        """From (..., features) to (...), scaled so that 1 is a large change."""

    def slope(self, values: Floats) -> Floats:
        """What a search by small steps should descend. It has the minimum of `distance`."""
        return self.distance(values)

    def rank_distance(self, values: Floats, between: Ranking) -> float:
        return 0.0

    def is_reached(self, values: Floats) -> bool:
        return False


class Target(Goal):
    """Bring some features to wanted values. The others are free, but for their ranks."""

    def __init__(self, original: Floats, wanted: Mapping[int, float]) -> None:
        self._named = list(wanted)
        self._wanted = original.copy()
        self._wanted[self._named] = list(wanted.values())
        self._scale = _size(self._wanted[self._named], original[self._named])

    def distance(self, values: Floats) -> Floats:
        return np.abs(values[..., self._named] - self._wanted[self._named]).sum(-1) / self._scale

    def slope(self, values: Floats) -> Floats:
        """Euclidean: on the corners of L1, one feature at its target blocks steps for the rest."""
        gaps = values[..., self._named] - self._wanted[self._named]
        return np.linalg.norm(gaps / self._scale, axis=-1)

    def rank_distance(self, values: Floats, between: Ranking) -> float:
        return between(self._wanted, values)

    def is_reached(self, values: Floats) -> bool:
        return bool(self.distance(values) < _CLOSE_ENOUGH)


class Hide(Target):
    """Bring one feature to zero and to the last rank, whatever becomes of the others."""

    def __init__(self, original: Floats, feature: int) -> None:
        super().__init__(original, {feature: 0.0})

    def rank_distance(self, values: Floats, between: Ranking) -> float:
        sizes = np.abs(values)
        return float((sizes < sizes[self._named]).sum() / max(len(values) - 1, 1))


class Change(Goal):
    """Get as far from the original as possible."""

    def __init__(self, original: Floats) -> None:
        self._original = original

    def distance(self, values: Floats) -> Floats:
        return -np.abs(values - self._original).sum(-1) / _size(self._original)

    def rank_distance(self, values: Floats, between: Ranking) -> float:
        return -between(self._original, values)


class Overtake(Goal):
    """Let the `chaser` pass the `leader`, by growing in the direction of `sign`.

    The distance is linear, so for one row's values dropping the best rows one by one is optimal.
    """

    def __init__(self, original: Floats, leader: int, chaser: int, sign: int) -> None:
        self._leader, self._chaser = leader, chaser
        self._weights = np.zeros(len(original))
        self._weights[[leader, chaser]] = np.array([np.sign(original[leader]), -sign])
        self._weights /= _size(original[[leader, chaser]])

    def distance(self, values: Floats) -> Floats:
        return values @ self._weights

    def is_reached(self, values: Floats) -> bool:
        return bool(abs(values[self._chaser]) > abs(values[self._leader]) * (1 + 1e-6))


def _size(*vectors: Floats) -> float:
    return float(max(np.abs(values).sum() for values in vectors)) or 1.0
