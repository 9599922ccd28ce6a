"""Checks matrix products by projecting them onto one inner product over GF(2^64).

After the verification of Lindell and Nof 2017, with a random mask product and a challenge alpha.

Departures: their check is for single products in a large field, and ours first projects matrices
of bits into one. The mask product shares the operand v, so that only rho is opened.
docs/protocols/three-party.md gives the argument.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from veilshap.crypto.blocks import pair
from veilshap.crypto.carryless import product_64, reduce_64
from veilshap.crypto.fields import combine_64
from veilshap.crypto.prg import Prg
from veilshap.engines.lanes import U, Words
from veilshap.engines.three_party.products import lanes_at
from veilshap.engines.three_party.ring import Ring
from veilshap.engines.three_party.views import Views, ZeroTest
from veilshap.jit import kernel, reads, writes

PRODUCTS = "matrix products"

#: Claims are verified once they, and the work space of their check, take this much memory.
PENDING_BYTES = 2**26
_BYTES_PER_VECTOR = 128
_BYTES_PER_CLAIM = 1024


class Claim(NamedTuple):
    """Shares of bits (batch, m, k), of vectors (batch, k) and of their product (batch, m)."""

    left: Words
    right: Words
    product: Words


class ProductCheck:
    """The matrix products that have not been verified yet."""

    def __init__(self, ring: Ring, views: Views) -> None:
        self._ring, self._views = ring, views
        self._claims: list[Claim] = []
        self._vectors = self._bytes = 0

    def add(self, left: Words, right: Words, product: Words) -> None:
        self._claims.append(Claim(_detached(left), _detached(right), product))
        self._vectors += right.shape[0] * right.shape[1]
        self._bytes += left.nbytes + right.nbytes + product.nbytes + _BYTES_PER_CLAIM
        if self._bytes + _BYTES_PER_VECTOR * self._vectors >= PENDING_BYTES:
            self.verify()

    def verify(self) -> None:
        if not self._claims:
            return
        ring = self._ring
        u, v, w = self._project(ring.toss())
        a_own, a_next = ring.random(len(v))
        part = combine_64(a_own ^ a_next, v)[:1] ^ combine_64(a_own, v)[1:]
        (c,) = ring.reshare(part)
        alpha = ring.toss().words(1)
        rho = self._views.open(_times(alpha, u[0]) ^ a_own, _times(alpha, u[1]) ^ a_next)
        test = ZeroTest(ring, self._views)
        test.add(*(_times(alpha, w) ^ c ^ combine_64(rho, v))[:, None])
        test.require(PRODUCTS)
        self._claims, self._vectors, self._bytes = [], 0, 0

    def _project(self, coin: Prg) -> tuple[Words, Words, Words]:
        """Shares u (2, n), v (n, 2) and w (2,), with <u, v> = w if every claim is true."""
        u, v = np.empty((2, self._vectors), U), np.empty((self._vectors, 2), U)
        w, at = np.zeros(2, U), 0
        t = coin.words(max(claim.right.shape[2] for claim in self._claims) // 2)
        for left, right, product in self._claims:
            s = coin.words(*product.shape[:2])
            end = at + right.shape[0] * right.shape[1]
            _project_rows(left, s, right.shape[1], u[0, at:end], u[1, at:end])
            _project_columns(right, t, v[at:end])
            outputs = np.empty((s.size, 2), U)
            _project_columns(product, t, outputs)
            w ^= combine_64(s.reshape(-1), outputs)
            at = end
        return u, v, w


def _times(factor: Words, elements: Words) -> Words:
    return combine_64(factor, elements[None])


def _detached(words: Words) -> Words:
    """Contiguous words that do not keep a larger array alive."""
    sliced = isinstance(words.base, np.ndarray) and words.base.nbytes > words.nbytes
    return words.copy() if sliced else np.ascontiguousarray(words)


@kernel(reads(uint64, 2), reads(uint64, 2), int64, writes(uint64, 1), writes(uint64, 1))
def _project_rows(left: Words, s: Words, inner: int, own: Words, next_: Words) -> None:
    """Element (batch, k) of a plane: the sum of s[batch, row] over the rows with a 1 at k."""
    batches, rows = s.shape
    own_bits, next_bits = np.empty(rows, np.uint64), np.empty(rows, np.uint64)
    for batch in range(batches):
        for first in range(0, inner, 64):
            for row in range(rows):
                own_bits[row], next_bits[row] = lanes_at(left, (batch * rows + row) * inner + first)
            for k in range(min(64, inner - first)):
                own_sum = next_sum = U(0)
                for row in range(rows):
                    own_sum ^= s[batch, row] & (U(0) - ((own_bits[row] >> U(k)) & U(1)))
                    next_sum ^= s[batch, row] & (U(0) - ((next_bits[row] >> U(k)) & U(1)))
                at = U(batch * inner + first + k)
                own[at], next_[at] = own_sum, next_sum


@kernel(reads(uint64, 3), reads(uint64, 1), writes(uint64, 2))
def _project_columns(vectors: Words, t: Words, elements: Words) -> None:
    """Each vector's words, as elements of the field, weighted by t and added up."""
    batches, rows, length = vectors.shape
    for batch in range(batches):
        for row in range(rows):
            own = next_ = pair(0, 0)
            for word in range(length // 2):
                own = own ^ product_64(t[word], vectors[batch, row, 2 * word])
                next_ = next_ ^ product_64(t[word], vectors[batch, row, 2 * word + 1])
            at = U(batch * rows + row)
            elements[at, 0], elements[at, 1] = reduce_64(own), reduce_64(next_)
