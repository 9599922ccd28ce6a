"""Wirings: each target is tied to one source. Values flow out as copies and flow back as sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from veilshap.circuits import routes
from veilshap.circuits.logic import Indices
from veilshap.circuits.numbers import resize
from veilshap.circuits.sums import total
from veilshap.circuits.switches import Switches
from veilshap.engines import Bits, concatenate, matmul, pack, public, stack, zeros


class Wiring(Protocol):
    def gather(self, values: Bits) -> Bits:
        """Each target's source: (sources, ...) to (targets, ...). Zeros where it has none."""

    def scatter(self, numbers: Bits) -> Bits:
        """Each source's sum of signed numbers: (width, targets, ...) to (wider, sources, ...)."""


@dataclass(frozen=True)
class PublicWiring:
    """Target `i` is tied to source `choices[i]`, and every source has a target."""

    choices: Indices

    def gather(self, values: Bits) -> Bits:
        return values[self.choices]

    def scatter(self, numbers: Bits) -> Bits:
        counts = np.bincount(self.choices)
        targets = np.argsort(self.choices, kind="stable")
        width = len(numbers) + (int(counts.max()) - 1).bit_length()
        sums = []
        for count in np.unique(counts):
            alike = targets[counts[self.choices[targets]] == count].reshape(-1, count).T
            terms = numbers[:, alike.reshape(-1)].reshape(-1, *alike.shape, *numbers.shape[2:])
            sums.append(resize(total(terms, signed=True), width, signed=True))
        return concatenate(sums, axis=1)[:, np.argsort(np.argsort(counts, kind="stable"))]


@dataclass(frozen=True)
class ChainedWiring:
    """The targets of `first` are the sources of `second`."""

    first: Wiring
    second: Wiring

    def gather(self, values: Bits) -> Bits:
        return self.second.gather(self.first.gather(values))

    def scatter(self, numbers: Bits) -> Bits:
        return self.first.scatter(self.second.scatter(numbers))


class _LinearMap:
    """A map of wires to wires, which turns itself into one matrix where the engine prefers that.

    The matrix comes from sending the identity through the map, so the two cannot disagree.
    """

    def __init__(
        self, route: Callable[[Bits], Bits], inputs: int, outputs: int, controls: Bits
    ) -> None:
        assert controls.engine is not None
        self._route, self._shape, self._switches = route, (outputs, inputs), controls.size
        self._costs = controls.engine.joint.costs
        self._matrix: Bits | None = None

    def __call__(self, payload: Bits) -> Bits:
        outputs, inputs = self._shape
        width = payload.size // inputs
        costs = self._costs
        direct = costs.matmul(outputs, inputs, width)
        if self._matrix is None:
            direct += costs.matmul(self._switches, 1, inputs)
        if direct >= costs.matmul(self._switches, 1, width) or outputs * inputs > costs.chunk_bits:
            return self._route(payload)
        if self._matrix is None:
            self._matrix = self._route(public(np.eye(inputs, dtype=np.bool_)))[None]
        vectors = pack(payload.reshape(1, inputs, width), beside=self._matrix)
        return matmul(self._matrix, vectors).unpack().reshape(outputs, *payload.shape[1:])


class SecretWiring:
    """A wiring that nobody sees, in three stages: spread the sources, copy them, shuffle them.

    Any `controls` (see `routes.controls`) tie each target to at most one source. The same bits
    serve both directions, so a sum lands exactly on the source that was copied.
    """

    def __init__(self, sources: int, targets: int, controls: Bits) -> None:
        wires = sources + targets
        first, second, _ = np.cumsum(routes.control_counts(sources, targets)).tolist()
        padded = 1 << (wires - 1).bit_length()
        spread = Switches.of(padded, routes.spread_pairs(sources, wires), controls[:first])
        shuffle = Switches.of(wires, routes.shuffle_pairs(wires), controls[second:])
        from_left, from_right = controls[first:second].reshape(2, wires)
        self._copies = stack([from_left, from_right & ~from_left]).transpose(1, 0)
        self._sources, self._wires, self._spread, self._shuffle = sources, wires, spread, shuffle

        def unspread(sums: Bits) -> Bits:
            return spread.inverse().apply(sums)[:sources]

        self._gather = _LinearMap(self._route_out, sources, targets, controls)
        self._unshuffle = _LinearMap(shuffle.inverse().apply, targets, wires, controls[second:])
        self._unspread = _LinearMap(unspread, wires, sources, controls[:first])

    def gather(self, values: Bits) -> Bits:
        return self._gather(values)

    def scatter(self, numbers: Bits) -> Bits:
        sums = self._add_up_copies(self._unshuffle(numbers.moveaxis(1, 0)))
        return self._unspread(sums).moveaxis(0, 1)

    def _levels(self) -> list[Indices]:
        """The wires of each level of the copying tree, from its leaves up."""
        depth = (self._wires - 1).bit_length()
        return [np.arange(1 << level, self._wires, 2 << level) for level in range(depth)]

    def _route_out(self, values: Bits) -> Bits:
        spread = self._spread.apply(values)[: self._wires]
        wires = pack(spread.reshape(self._wires, -1))
        for level in reversed(self._levels()):
            # Past the last wire, the ancestor to the right is wire 0.
            right = np.where(level + level[0] < self._wires, level + level[0], 0)
            ancestors = wires[np.stack([level - level[0], right], axis=1)]
            change = matmul(self._copies[level, None], ancestors ^ wires[level, None])
            wires = wires.plus_at([level], change.reshape(-1))
        copies = wires.unpack().reshape(*spread.shape)
        return self._shuffle.apply(copies)[: self._wires - self._sources]

    def _add_up_copies(self, numbers: Bits) -> Bits:
        """The copying tree backwards, on (wires, width, ...): each copy adds to its original."""
        levels, narrow = self._levels(), numbers.shape[1]
        widest, settled = narrow + len(levels), []
        for height, level in enumerate(levels):
            children, parents = numbers[1::2], numbers[::2]
            vectors = pack(children.reshape(len(level), 1, -1), beside=self._copies)
            sent = matmul(self._copies[level, :, None], vectors).unpack().transpose(1, 0, 2)
            left, right = sent.reshape(2, *children.shape)
            settled.append(_widened(children ^ left ^ right, widest))
            nothing = zeros(len(parents) - len(level), *children.shape[1:])
            left, right = concatenate([left, nothing]), concatenate([right, nothing])
            terms = parents, left, right[np.roll(np.arange(len(parents)), 1)]
            # A parent now holds the sum of fewer than 2^(height + 2) wires.
            width = min(widest, narrow + height + 2)
            columns = stack([_widened(term, width) for term in terms]).moveaxis(2, 0)
            numbers = total(columns, signed=False, width=width).moveaxis(0, 1)
        return concatenate([*settled, numbers])[np.argsort(np.concatenate([*levels, [0]]))]


def _widened(numbers: Bits, width: int) -> Bits:
    """Signed numbers (wires, width, ...) in more bits."""
    return numbers[:, np.minimum(np.arange(width), numbers.shape[1] - 1)]
