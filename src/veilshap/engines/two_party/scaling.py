"""`matmul` without triples: each vector is multiplied by random bits, through OTs on its MACs too.

Our adaptation of the leaky AND, argued in docs/protocols/two-party.md. For a vector V that m rows
select, the parties compute a V for m + 41 random authenticated bits a, and check the MACs of all
those products. A cheater may have guessed some a. A tossed matrix R then condenses them to m bits
[I | R] a that are secret all the same, as MASCOT (Keller, Orsini and Scholl 2016) combines its
triples, and these mask the left operand.
"""

import numpy as np

from veilshap.crypto.commitments import CoinToss
from veilshap.crypto.fields import combine_128
from veilshap.crypto.prg import Prg
from veilshap.crypto.transpose import to_blocks
from veilshap.engines.bits import Bits, trimmed
from veilshap.engines.lanes import U, Words, multiply_into, unpack_lanes, word_count
from veilshap.engines.two_party import packed
from veilshap.engines.two_party.openings import Openings
from veilshap.engines.two_party.session import Session
from veilshap.engines.two_party.triples import SECURITY
from veilshap.engines.vectors import Vectors
from veilshap.ot import spans
from veilshap.ot.products import Products

PRODUCT = "vector product MAC"

SPARE_BITS = SECURITY
ROUNDS = 6

_BATCH_BYTES = 96 << 20
# What an OT takes in memory beside its product: keys and MACs in both layouts, and indices.
_OT_BYTES = 128


def multiply(session: Session, left: Bits, right: Vectors, choosers: list[int]) -> Words:
    """`matmul` of joint operands. `choosers` are the owner of `left`, or both parties."""
    batch, m, k = left.shape
    words = right.words.shape[-1]
    most = max(1, _BATCH_BYTES // (8 * words + _OT_BYTES))
    rows_at_once = min(m, most)
    vectors_at_once = max(1, most // (rows_at_once + SPARE_BITS))
    product = np.zeros((batch, m, words), U)
    for part in spans(batch, max(1, vectors_at_once // k)):
        for inner in spans(k, vectors_at_once):
            for rows in spans(m, rows_at_once):
                operands = left[part, rows, inner], right[part, inner]
                product[part, rows] ^= _multiply(session, *operands, choosers)
    return product


def _multiply(session: Session, left: Bits, right: Vectors, choosers: list[int]) -> Words:
    batch, m, k = left.shape
    draws, words = m + SPARE_BITS, right.words.shape[-1]
    vectors = packed.packed_of(right)
    a, products, coin = leaky_products(session, vectors, right.width, draws, choosers)

    r = coin.words(word_count(m * SPARE_BITS))
    drawn = trimmed(left.engine, (draws, batch, k), a)
    mask = drawn[:m] ^ drawn[m:].mapped(unpack_lanes(r, (m, SPARE_BITS)))
    d = session.openings.open_bits((left ^ mask.transpose(1, 0, 2)).words)

    sums = np.bitwise_xor.reduce(products.reshape(draws, batch, k, words), axis=2)
    multiply_into(r, sums[m:].reshape(1, SPARE_BITS, -1), sums[:m].reshape(1, m, -1))
    product = np.ascontiguousarray(sums[:m].transpose(1, 0, 2))
    multiply_into(d, vectors.reshape(batch, k, words), product)
    return product


def leaky_products(
    session: Session, vectors: Words, width: int, draws: int, choosers: list[int]
) -> tuple[Words, Words, Prg]:
    """Random bits a, (draws, vectors), their checked products with the packed vectors, and a coin
    that was tossed after a cheater had to pick which a to guess."""
    count = draws * len(vectors)
    ots = {party: session.random_bits(party, word_count(count)) for party in choosers}
    mask = packed.pack_words(session.random_joint(2), 1, 128)

    strings = vectors.reshape(len(vectors), -1, 2)
    totals = np.zeros((count, *strings.shape[1:]), U)
    sources = np.tile(np.arange(len(vectors)), draws)
    products = Products(strings, sources, totals, np.arange(count), packed.used_bytes(width))
    if 1 - session.me in ots:
        session.multiplier.offer(to_blocks(ots[1 - session.me]), products)
    toss = CoinToss(session.network)
    if session.me in ots:
        session.multiplier.accept(to_blocks(ots[session.me]), products)
    totals.reshape(count, -1).view(np.uint8)[:, products.size :] = 0

    coin = toss.open()
    combined = combine_128(coin.words(count, 2), totals).reshape(2, -1, 2)
    by_element = np.ascontiguousarray(combined.transpose(1, 0, 2))
    mask ^= combine_128(coin.words(len(by_element), 2), by_element).reshape(mask.shape)
    check = Openings(session.network, session.one, PRODUCT)
    check.open_packed(mask)
    # Not deferred: a failed check tells the cheater the a that it probed, so none may be in use.
    check.check()
    return session.joint(ots), totals.reshape(count, *vectors.shape[1:]), coin
