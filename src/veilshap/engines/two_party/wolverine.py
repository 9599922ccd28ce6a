"""Random authenticated elements of GF(2^128), for almost no traffic: the VOLE of Weng, Yang, Katz
and Wang (2021), "Wolverine".

Each extension turns k elements s into n elements A s + e, where the public A has ten entries in a
row, and e has one nonzero element beta in each of t blocks. The MACs of e come from GGM trees:
its owner learns all the leaves of a tree but the one at beta's position.

Departures:
- The two directions are added up before encoding, so A is applied once, to joint shares.
- The two consistency checks become the opening of one masked random combination of that sum.
- Positions are the random choices of the OTs. The betas, and the first s, are packed OTs.
"""

from typing import NamedTuple

import numpy as np
from numba import uint16, uint64
from numpy.typing import NDArray

from veilshap.crypto.blocks import load, store
from veilshap.crypto.carryless import multiply_128
from veilshap.crypto.commitments import CoinToss
from veilshap.crypto.hashing import digest
from veilshap.crypto.prg import SEED_BYTES, Prg
from veilshap.crypto.transpose import to_blocks
from veilshap.crypto.tweakable import TweakableHash
from veilshap.engines.lanes import U, Words, word_count
from veilshap.engines.two_party import packed
from veilshap.engines.two_party.packed import MAC, VALUE
from veilshap.engines.two_party.session import Session
from veilshap.jit import kernel, reads, writes
from veilshap.ot import spans
from veilshap.ot.softspoken import BYTES_PER_OT

NOISE = "VOLE noise"

_ROW_WEIGHT = 10
_PIECE_ROWS = 1024


class Lpn(NamedTuple):
    """k is a power of two, at most 2^16. docs/protocols/two-party.md justifies the values."""

    k: int
    t: int
    depth: int

    @property
    def n(self) -> int:
        return self.t << self.depth


LPN = Lpn(k=2**15, t=2**11, depth=8)
SETUP_BYTES = 2 * 128 * BYTES_PER_OT * (LPN.k + LPN.t)


class Wolverine:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._secret: Words | None = None
        self._spare = np.empty((0, 2, 1, 2), U)
        self._growers = [
            TweakableHash(digest("tree key", session.network.run_id, owner, size=SEED_BYTES))
            for owner in range(2)
        ]

    def take(self, count: int) -> Words:
        """Packed vectors of one element each."""
        batches = [self._extend() for _ in range(len(self._spare), count, LPN.n - LPN.k)]
        elements = np.concatenate([self._spare, *batches]) if batches else self._spare
        self._spare = elements[count:]
        return elements[:count]

    def _extend(self) -> Words:
        session = self._session
        if self._secret is None:
            self._secret = session.random_elements(LPN.k)
        elements, coin = self._noise()
        session.check_packed(NOISE, elements, coin)
        for piece in spans(LPN.n, _PIECE_ROWS):
            rows = piece.stop - piece.start
            columns = coin.words(rows, -(-_ROW_WEIGHT // 4)).view(np.uint16) & np.uint16(LPN.k - 1)
            _encode(columns, coin.words(rows, _ROW_WEIGHT, 2), self._secret, elements[piece])
        self._secret = elements[: LPN.k].copy()
        return elements[LPN.k :]

    def _noise(self) -> tuple[Words, Prg]:
        """Shares of the sum of both parties' e, and a coin tossed once they were fixed."""
        session, me = self._session, self._session.me
        count = LPN.depth * LPN.t
        ots = [to_blocks(session.random_bits(p, word_count(count)))[:count] for p in range(2)]
        betas = [
            packed.pack_words(session.joint({p: session.random_bits(p, 2 * LPN.t)}), LPN.t, 128)
            for p in range(2)
        ]
        leaves = self._grow(ots[1 - me], betas[1 - me][:, MAC, 0])
        toss = CoinToss(session.network)
        regrown, positions = self._regrow(ots[me], betas[me][:, MAC, 0])
        noise = np.zeros((2**LPN.depth, LPN.t, 2, 1, 2), U)
        noise[:, :, MAC, 0] = leaves ^ regrown
        noise[positions, np.arange(LPN.t), VALUE] = betas[me][:, VALUE]
        return noise.reshape(LPN.n, 2, 1, 2), toss.open()

    def _grow(self, keys: Words, gamma: Words) -> Words:
        """The keys to the peer's noise: (leaves, trees, 2)."""
        pads = np.stack(self._session.multiplier.both_pads(keys, 1))
        sums = pads.reshape(2, LPN.depth, LPN.t, 2)
        nodes = Prg.fresh().words(1, LPN.t, 2)
        for level in range(LPN.depth):
            sides = self._children(1 - self._session.me, nodes)
            sums[:, level] ^= np.bitwise_xor.reduce(sides, axis=1)
            nodes = sides.reshape(-1, LPN.t, 2)
        self._session.peer.send(sums)
        self._session.peer.send(gamma ^ np.bitwise_xor.reduce(nodes))
        return nodes

    def _regrow(self, macs: Words, delta: Words) -> tuple[Words, NDArray[np.intp]]:
        """The MACs of our noise, and its position in each tree."""
        pads = self._session.multiplier.chosen_pads(macs, 1).reshape(LPN.depth, LPN.t, 2)
        choices = (macs[:, 0] & U(1)).astype(np.intp).reshape(LPN.depth, LPN.t)
        sums = self._session.peer.receive_array((2, LPN.depth, LPN.t, 2))
        d = self._session.peer.receive_array((LPN.t, 2))
        trees, missing = np.arange(LPN.t), np.zeros(LPN.t, np.intp)
        nodes = np.zeros((1, LPN.t, 2), U)
        for level, side in enumerate(choices):
            sides = self._children(self._session.me, nodes)
            sides[:, missing, trees] = 0
            rest = sums[:, level] ^ np.bitwise_xor.reduce(sides, axis=1)
            sides[side, missing, trees] = rest[side, trees] ^ pads[level]
            missing |= (1 - side) << level
            nodes = sides.reshape(-1, LPN.t, 2)
        nodes[missing, trees] = delta ^ d ^ np.bitwise_xor.reduce(nodes)
        return nodes, missing

    def _children(self, owner: int, nodes: Words) -> Words:
        """(nodes, trees, 2) -> (sides, nodes, trees, 2)."""
        hasher, parents = self._growers[owner], nodes.reshape(-1, 2)
        return np.stack([hasher.pads(1, parents)[0].reshape(nodes.shape) for _ in range(2)])


@kernel(reads(uint16, 2), reads(uint64, 3), reads(uint64, 4), writes(uint64, 4))
def _encode(columns: NDArray[np.uint16], entries: Words, secret: Words, elements: Words) -> None:
    for row in range(len(elements)):
        mac, value = load(elements, 2 * row), load(elements, 2 * row + 1)
        for i in range(_ROW_WEIGHT):
            entry, column = load(entries, row * _ROW_WEIGHT + i), columns[row, i]
            mac = mac ^ multiply_128(entry, load(secret, 2 * column))
            value = value ^ multiply_128(entry, load(secret, 2 * column + 1))
        store(elements, 2 * row, mac)
        store(elements, 2 * row + 1, value)
