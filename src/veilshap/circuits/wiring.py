"""Wirings: each target is tied to one source. Values flow out as copies and flow back as sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from veilshap.circuits import routes
from veilshap.circuits.logic import Indices
from veilshap.circuits.numbers import resize
from veilshap.circuits.segments import Segments
from veilshap.circuits.sums import total
from veilshap.circuits.switches import Switches
from veilshap.engines import Bits, concatenate, matmul, pack, public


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


class LinearMap:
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
        wires = routes.wire_count(sources, targets)
        first, second, _ = np.cumsum(routes.control_counts(sources, targets)).tolist()
        padded = 1 << (wires - 1).bit_length()
        spread = Switches.of(padded, routes.spread_pairs(sources, wires), controls[:first])
        shuffle = Switches.of(wires, routes.shuffle_pairs(wires), controls[second:])
        self._segments = Segments(controls[first:second])

        def route_out(values: Bits) -> Bits:
            return shuffle.apply(self._segments.copy(spread.apply(values)[:wires]))[:targets]

        def unspread(sums: Bits) -> Bits:
            return spread.inverse().apply(sums)[:sources]

        self._gather = LinearMap(route_out, sources, targets, controls)
        self._unshuffle = LinearMap(shuffle.inverse().apply, targets, wires, controls[second:])
        self._unspread = LinearMap(unspread, wires, sources, controls[:first])

    def gather(self, values: Bits) -> Bits:
        return self._gather(values)

    def scatter(self, numbers: Bits) -> Bits:
        sums = self._segments.add_up(self._unshuffle(numbers.moveaxis(1, 0)))
        return self._unspread(sums).moveaxis(0, 1)
