"""Correlated OTs: Roy (2022), "SoftSpokenOT", with k = 4 and the repetition code.

The sender holds Delta and keys W. The receiver gets random choices u and V = W + u Delta, which
are MACs on its choices. Keys and MACs stay in planes, (words, 128), the form in which they arise.

Departures:
- Bit 0 of Delta is pinned to 1 and bit 0 of every key to 0, so a MAC's bit 0 is its choice.
- The first small-field VOLE's u is the choice, so 31 corrections are sent and not 32.
- The check's universal hash is a random combination of whole words over GF(2^64), from a tossed
  coin, with one further word of OTs as its mask. It is not shortened afterwards.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from veilshap.crypto import Words, checks
from veilshap.crypto.commitments import CoinToss
from veilshap.crypto.fields import combine_64
from veilshap.crypto.hashing import digest
from veilshap.crypto.prg import Prg
from veilshap.crypto.transpose import PLANES, to_blocks
from veilshap.jit import kernel, reads, writes
from veilshap.net.network import Network
from veilshap.ot import other_party, trees
from veilshap.ot.base import base_ots
from veilshap.ot.trees import K

CONSISTENCY = "OT consistency"

GROUPS = PLANES // K
BYTES_PER_OT = (GROUPS - 1) / 8

_LEAVES = 2**K
# Long enough to outweigh a call to AES, and short enough for a group to stay in the cache.
_PIECE_WORDS = 3072


class Correlations(NamedTuple):
    """OTs both ways, 64 to a word: the MACs of our choices, and our keys to the peer's."""

    macs: Words
    keys: Words


class Extension:
    """Both directions at once, in the same rounds. `checked` makes it actively secure."""

    def __init__(self, network: Network, *, checked: bool) -> None:
        self._network = network
        self._peer = other_party(network)
        self._checked = checked
        bits = Prg.fresh().words(PLANES) & np.uint64(1)
        bits[0] = 1
        #: Delta in each of a word's 64 lanes, and as one block.
        self.delta_planes: Words = -bits
        self.delta: Words = to_blocks(self.delta_planes[None])[0]
        self._all_streams, self._punctured_streams = self._plant(bits.tolist())
        # Rows that are a power of two apart would compete for the same cache lines.
        self._stream_words = np.zeros((_LEAVES, _PIECE_WORDS + 8), np.uint64)

    def extend(self, ours: int, theirs: int) -> Correlations:
        """`ours` words of OTs in which we choose, and `theirs` in which the peer does."""
        mask = int(self._checked)
        choices, macs = self._choose(ours + mask)
        toss = CoinToss(self._network) if self._checked else None
        keys = self._correct(theirs + mask)
        if toss:
            self._check(choices, Correlations(macs, keys), toss.open())
        macs[:, 0], keys[:, 0] = choices, 0
        return Correlations(macs[:ours], keys[:theirs])

    def _plant(self, delta: list[int]) -> tuple[list[list[Prg]], list[list[Prg | None]]]:
        network = self._network
        pairs, chosen = base_ots(network, [1 - bit for bit in delta])
        groups = [slice(first, first + K) for first in range(0, PLANES, K)]

        def label(grower: int, group: slice) -> bytes:
            return digest("tree label", network.run_id, grower, group.start)

        grown = [trees.grow(label(network.me, group), pairs[group]) for group in groups]
        messages = self._peer.exchange(b"".join(message for _, message in grown))
        punctured = []
        for index, group in enumerate(groups):
            missing = sum(bit << level for level, bit in enumerate(delta[group]))
            message = messages[index * trees.MESSAGE_BYTES :][: trees.MESSAGE_BYTES]
            seeds = trees.regrow(
                label(1 - network.me, group), missing, chosen[group], message, self._peer.peer
            )
            # Numbered from the missing leaf, which then has weight 0 in every plane.
            punctured.append([None, *(Prg(seeds[x ^ missing]) for x in range(1, _LEAVES))])
        return [[Prg(seed) for seed in seeds] for seeds, _ in grown], punctured

    def _choose(self, count: int) -> tuple[Words, Words]:
        choices, macs = np.empty(count, np.uint64), np.empty((count, PLANES), np.uint64)
        no_delta = np.zeros(PLANES, np.uint64)
        for piece in _pieces(count):
            u = np.zeros((GROUPS, piece.stop - piece.start), np.uint64)
            self._expand(self._all_streams, no_delta, u, macs[piece])
            choices[piece] = u[0]
            self._peer.send(self._corrections(u))
        return choices, macs

    def _corrections(self, u: Words) -> Words:
        return u[1:] ^ u[0]

    def _correct(self, count: int) -> Words:
        keys = np.empty((count, PLANES), np.uint64)
        for piece in _pieces(count):
            corrections = np.zeros((GROUPS, piece.stop - piece.start), np.uint64)
            corrections[1:] = self._peer.receive_array(corrections[1:].shape)
            self._expand(self._punctured_streams, self.delta_planes, corrections, keys[piece])
        return keys

    def _expand(
        self, streams: Sequence[Sequence[Prg | None]], delta: Words, u: Words, planes: Words
    ) -> None:
        buffers = [row[: len(planes)].view(np.uint8).data for row in self._stream_words]
        for group, leaves in enumerate(streams):
            for stream, buffer in zip(leaves, buffers, strict=True):
                if stream is not None:
                    stream.fill(buffer)
            _fold(self._stream_words, group, delta, u, planes)

    def _check(self, choices: Words, ots: Correlations, coin: Prg) -> None:
        """Stops a receiver whose choices differ between groups, and so would learn of Delta."""
        weights = coin.words(max(len(ots.macs), len(ots.keys)))

        def hashed(rows: Words) -> Words:
            return combine_64(weights[: len(rows) - 1], rows[:-1]) ^ rows[-1]

        response = self._peer.exchange(np.append(hashed(choices[:, None]), hashed(ots.macs)))
        expected = hashed(ots.keys) ^ (response[0] & self.delta_planes)
        checks.require_equal(
            CONSISTENCY, expected.tobytes(), response[1:].tobytes(), self._peer.peer
        )


def _pieces(count: int) -> Iterator[slice]:
    for start in range(0, count, _PIECE_WORDS):
        yield slice(start, min(count, start + _PIECE_WORDS))


@kernel(reads(uint64, 2), int64, reads(uint64, 1), writes(uint64, 2), writes(uint64, 2))
def _fold(r: Words, group: int, delta: Words, u: Words, planes: Words) -> None:
    """One small-field VOLE. Plane b is the sum of the streams r[x] whose x has bit b set.

    `u[group]` comes in as the correction to apply, and leaves as the sum of all the streams.
    """
    first = np.uint64(K * group)
    second, third, fourth = first + np.uint64(1), first + np.uint64(2), first + np.uint64(3)
    d0, d1, d2, d3 = delta[first], delta[second], delta[third], delta[fourth]
    sums = u[group]
    for w in range(len(planes)):
        odd = r[1, w] ^ r[3, w] ^ r[5, w] ^ r[7, w] ^ r[9, w] ^ r[11, w] ^ r[13, w] ^ r[15, w]
        p1, p3 = r[2, w] ^ r[3, w], r[6, w] ^ r[7, w]
        p5, p7 = r[10, w] ^ r[11, w], r[14, w] ^ r[15, w]
        q0, q1 = r[0, w] ^ r[1, w] ^ p1, r[4, w] ^ r[5, w] ^ p3
        q2, q3 = r[8, w] ^ r[9, w] ^ p5, r[12, w] ^ r[13, w] ^ p7
        correction = sums[w]
        planes[w, first] = odd ^ (correction & d0)
        planes[w, second] = p1 ^ p3 ^ p5 ^ p7 ^ (correction & d1)
        planes[w, third] = q1 ^ q3 ^ (correction & d2)
        planes[w, fourth] = q2 ^ q3 ^ (correction & d3)
        sums[w] = q0 ^ q1 ^ q2 ^ q3
