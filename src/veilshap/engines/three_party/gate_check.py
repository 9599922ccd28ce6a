"""Checks AND gates against random triples, by cut-and-choose.

From Furukawa, Lindell, Nof and Weinstein 2017: a gate ([x], [y], [z]) is verified with a triple
([a], [b], [c]) by opening rho = x + a and sigma = y + b. From Araki et al. 2017: triples are
matched with gates at random, after the gates are fixed, which makes the buckets one smaller.

Departures: the unit is a word of 64 gates. Every triple of a bucket is compared with the gate
itself, and one shuffle places them all. The zero test uses x and y where the papers use a and b,
which gives the same value. docs/protocols/three-party.md proves the bound for this game.
"""

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from veilshap.crypto import checks
from veilshap.crypto.blocks import prefetch
from veilshap.crypto.commitments import CoinToss
from veilshap.engines.lanes import U, Words
from veilshap.engines.three_party.buckets import bucket_size, shuffled, triple_count
from veilshap.engines.three_party.ring import Ring, cross_terms
from veilshap.engines.three_party.views import Views, ZeroTest
from veilshap.jit import kernel, reads, writes

OPENED_TRIPLES = "opened triples"
GATES = "AND gates"

#: The least number of words for which a bucket holds three.
BATCH_WORDS = 2**20
# Triples are made and used in pieces that stay in the processor's cache.
_PIECE_WORDS = 2**16
_PREFETCH_DISTANCE = 24


class GateCheck:
    """The gates that have not been verified yet, at most one batch of them."""

    def __init__(self, ring: Ring, views: Views) -> None:
        self._ring, self._views = ring, views
        self._gates = np.empty((3, BATCH_WORDS, 2), U)
        self._count = 0

    def add(self, x: Words, y: Words, z: Words) -> None:
        while len(x) >= (room := BATCH_WORDS - self._count):
            self._store(x[:room], y[:room], z[:room])
            self.verify()
            x, y, z = x[room:], y[room:], z[room:]
        self._store(x, y, z)

    def verify(self) -> None:
        if not self._count:
            return
        size = bucket_size(self._count)
        triples = self._make_triples(triple_count(self._count, size))
        order = shuffled(CoinToss(self._ring.network).open(), len(triples))
        cut = triples[order[:size]]
        a, b, c = self._views.open(cut[..., 0], cut[..., 1]).T
        differences = self._compare(triples, order[size:].reshape(self._count, size - 1))
        self._views.compare()
        checks.require(OPENED_TRIPLES, np.array_equal(a & b, c), self._ring.peers)
        differences.require(GATES)
        self._count = 0

    def _store(self, x: Words, y: Words, z: Words) -> None:
        start, self._count = self._count, self._count + len(x)
        gates = self._gates[:, start : self._count]
        gates[0], gates[1], gates[2] = x, y, z

    def _make_triples(self, count: int) -> Words:
        """Unchecked shares of a, b and c = ab: (count, 3, 2)."""
        ring, triples = self._ring, np.empty((count, 3, 2), U)
        for start in range(0, count, _PIECE_WORDS):
            piece = triples[start : start + _PIECE_WORDS]
            own, next_ = ring.random(2, len(piece))
            c_own = ring.masks(len(piece))
            _add_triple_terms(own, next_, c_own)
            _gather_triples(own, next_, c_own, ring.pass_back(c_own), piece)
        return triples

    def _compare(self, triples: Words, buckets: NDArray[np.uint32]) -> ZeroTest:
        """Shares of each gate's error plus that of each triple in its bucket."""
        test = ZeroTest(self._ring, self._views)
        step = _PIECE_WORDS // buckets.shape[1]
        for start in range(0, len(buckets), step):
            piece = buckets[start : start + step]
            masked, errors = np.empty((2, piece.size, 2), U), np.empty((2, piece.size), U)
            _subtract_triples(self._gates, U(start), triples, piece, masked, errors)
            opened = self._views.open(*masked).reshape(*piece.shape, 2)
            _add_opened_terms(self._gates, U(start), opened, self._ring.one, errors)
            test.add(*errors)
        return test


_PLANE, _PLANES, _TABLE = (reads(uint64, dimensions) for dimensions in (1, 2, 3))


@kernel(_PLANES, _PLANES, writes(uint64, 1))
def _add_triple_terms(own: Words, next_: Words, c_own: Words) -> None:
    for i in range(len(c_own)):
        c_own[i] ^= cross_terms(own[0, i], next_[0, i], own[1, i], next_[1, i])


@kernel(_PLANES, _PLANES, _PLANE, _PLANE, writes(uint64, 3))
def _gather_triples(own: Words, next_: Words, c_own: Words, c_next: Words, triples: Words) -> None:
    """Put each triple's six words side by side, to be fetched at once after the shuffle."""
    for i in range(len(triples)):
        triples[i, 0, 0], triples[i, 0, 1] = own[0, i], next_[0, i]
        triples[i, 1, 0], triples[i, 1, 1] = own[1, i], next_[1, i]
        triples[i, 2, 0], triples[i, 2, 1] = c_own[i], c_next[i]


@kernel(_TABLE, uint64, _TABLE, reads(uint32, 2), writes(uint64, 3), writes(uint64, 2))
def _subtract_triples(
    gates: Words, start: U, triples: Words, buckets: NDArray[np.uint32], masked: Words, sums: Words
) -> None:
    """Fill each plane of `masked` with (rho, sigma), and of `sums` with z + c."""
    count, members = buckets.shape
    for bucket in range(count):
        gate, ahead = start + U(bucket), U(min(bucket + _PREFETCH_DISTANCE, count - 1))
        for member in range(members):
            prefetch(triples, 6 * buckets[ahead, member])
            prefetch(triples, 6 * buckets[ahead, member] + 5)
            triple, i = buckets[bucket, member], U(bucket * members + member)
            for plane in range(2):
                masked[plane, i, 0] = gates[0, gate, plane] ^ triples[triple, 0, plane]
                masked[plane, i, 1] = gates[1, gate, plane] ^ triples[triple, 1, plane]
                sums[plane, i] = gates[2, gate, plane] ^ triples[triple, 2, plane]


@kernel(_TABLE, uint64, _TABLE, _PLANE, writes(uint64, 2))
def _add_opened_terms(gates: Words, start: U, opened: Words, one: Words, sums: Words) -> None:
    """Add rho y + sigma x + rho sigma, which is xy + ab."""
    count, members, _ = opened.shape
    for bucket in range(count):
        gate = start + U(bucket)
        for member in range(members):
            rho, sigma = opened[bucket, member, 0], opened[bucket, member, 1]
            for plane in range(2):
                x, y = gates[0, gate, plane], gates[1, gate, plane]
                terms = (rho & y) ^ (sigma & x) ^ (rho & sigma & one[plane])
                sums[plane, U(bucket * members + member)] ^= terms
