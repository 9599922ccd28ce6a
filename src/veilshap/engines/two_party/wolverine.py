"""Random authenticated elements of GF(2^128), for almost no traffic: the VOLE of Weng, Yang, Katz
and Wang (2021), "Wolverine".

Each extension turns k elements s into n elements A s + e, where the public A is sparse, and e has
one nonzero element beta in each of t blocks. The MACs of e come from the trees of `ot.noise`.

Departures:
- The two directions are added up before encoding, so A is applied once, to joint shares.
- The two consistency checks become the opening of one masked random combination of that sum.
- Positions are the random choices of the OTs. The betas, and the first s, are packed OTs.
"""

import numpy as np
from numba import uint16, uint64
from numpy.typing import NDArray

from veilshap.crypto.blocks import load, store
from veilshap.crypto.carryless import multiply_128
from veilshap.crypto.commitments import CoinToss
from veilshap.crypto.prg import Prg
from veilshap.crypto.transpose import to_blocks
from veilshap.engines.lanes import U, Words, word_count
from veilshap.engines.two_party import packed
from veilshap.engines.two_party.packed import MAC, VALUE
from veilshap.engines.two_party.session import Session
from veilshap.jit import kernel, reads, writes
from veilshap.ot import spans
from veilshap.ot.noise import ROW_WEIGHT, WHOLE, Forest, Lpn
from veilshap.ot.softspoken import BYTES_PER_OT

NOISE = "VOLE noise"

_PIECE_ROWS = 1024


#: docs/protocols/two-party.md justifies the values.
LPN = Lpn(k=2**15, t=2**11, depth=8)
SETUP_BYTES = 2 * 128 * BYTES_PER_OT * (LPN.k + LPN.t)


class Wolverine:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._secret: Words | None = None
        self._spare = np.empty((0, 2, 1, 2), U)
        self._forest = Forest(session.network, session.extension.delta, "Wolverine", WHOLE)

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
            columns = LPN.columns(coin, rows)
            _encode(columns, coin.words(rows, ROW_WEIGHT, 2), self._secret, elements[piece])
        self._secret = elements[: LPN.k].copy()
        return elements[LPN.k :]

    def _noise(self) -> tuple[Words, Prg]:
        """Shares of the sum of both parties' e, and a coin tossed once they were fixed."""
        session, me = self._session, self._session.me
        count = LPN.depth * LPN.t
        ots = [
            to_blocks(session.random_bits(p, word_count(count)))[:count].reshape(LPN.depth, -1, 2)
            for p in range(2)
        ]
        betas = [
            packed.pack_words(session.joint({p: session.random_bits(p, 2 * LPN.t)}), LPN.t, 128)
            for p in range(2)
        ]
        leaves, regrown = np.empty((2, 2**LPN.depth, LPN.t, 2), U)
        self._forest.grow(ots[1 - me], betas[1 - me][:, MAC, 0], leaves)
        toss = CoinToss(session.network)
        positions = self._forest.regrow(ots[me], betas[me][:, MAC, 0], regrown)
        noise = np.zeros((2**LPN.depth, LPN.t, 2, 1, 2), U)
        noise[:, :, MAC, 0] = leaves ^ regrown
        noise[positions, np.arange(LPN.t), VALUE] = betas[me][:, VALUE]
        return noise.reshape(LPN.n, 2, 1, 2), toss.open()


@kernel(reads(uint16, 2), reads(uint64, 3), reads(uint64, 4), writes(uint64, 4))
def _encode(columns: NDArray[np.uint16], entries: Words, secret: Words, elements: Words) -> None:
    for row in range(len(elements)):
        mac, value = load(elements, 2 * row), load(elements, 2 * row + 1)
        for i in range(ROW_WEIGHT):
            entry, column = load(entries, row * ROW_WEIGHT + i), columns[row, i]
            mac = mac ^ multiply_128(entry, load(secret, 2 * column))
            value = value ^ multiply_128(entry, load(secret, 2 * column + 1))
        store(elements, 2 * row, mac)
        store(elements, 2 * row + 1, value)
