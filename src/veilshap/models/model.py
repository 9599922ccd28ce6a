"""The one model type that every reader feeds, and its plaintext prediction."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.models.schema import Schema


@dataclass(frozen=True)
class Tree:
    """A tree with one output. Node 0 is the root, and every node is reachable."""

    feature: NDArray[np.int32]
    """-1 at leaves, like `left` and `right`."""
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    threshold: NDArray[np.float64]
    """A row goes left when `x <= threshold`. Exact in the schema's float type; may be infinite."""
    missing_left: NDArray[np.bool_]
    categories: Mapping[int, frozenset[int]]
    """For category nodes only, the codes that go left. Their `threshold` has no meaning."""
    cover: NDArray[np.float64]
    """Path-dependent SHAP weighs a child by `cover[child] / cover[parent]`. Only leaves have 0."""
    value: NDArray[np.float64]
    """At leaves, with tree weights, learning rate and averaging folded in."""

    def leaves(self, rows: NDArray[np.float64]) -> NDArray[np.int32]:
        """The node at which each of the encoded rows ends: (rows,)."""
        nodes = np.zeros(len(rows), np.int32)
        moving = np.flatnonzero(self.left[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            goes_left = self.goes_left(at, rows[moving, self.feature[at]])
            nodes[moving] = at = np.where(goes_left, self.left[at], self.right[at])
            moving = moving[self.left[at] >= 0]
        return nodes

    def goes_left(self, nodes: NDArray[np.int32], values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each encoded value goes left at the node in the same position."""
        goes_left = values <= self.threshold[nodes]
        if self.categories:
            for node in self.categories.keys() & set(nodes.tolist()):
                here = nodes == node
                goes_left[here] = np.isin(values[here], list(self.categories[node]))
        return np.where(np.isnan(values), self.missing_left[nodes], goes_left)


@dataclass(frozen=True)
class Model:
    """Each raw output is its base plus one leaf of each of its trees."""

    schema: Schema
    trees: tuple[tuple[Tree, ...], ...]
    """The trees of each output."""
    base: NDArray[np.float64]

    def raw(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """The outputs before the link, (rows, outputs), for rows from `schema.encode`."""
        raw = np.tile(np.asarray(self.base, np.float64), (len(rows), 1))
        for output, trees in enumerate(self.trees):
            for tree in trees:
                raw[:, output] += tree.value[tree.leaves(rows)]
        return raw
