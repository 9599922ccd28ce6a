"""The all-but-one seeds of SoftSpokenOT (Roy 2022): GGM trees, and their consistency check.

The receiver of the extended OTs grows a tree for each K bits of the sender's Delta. The sender
learns every leaf except the one that those bits name. A node's number has the first step from the
root in its lowest bit.
"""

import secrets
from collections.abc import Iterable, Sequence
from functools import reduce

from veilshap.crypto import checks
from veilshap.crypto.hashing import DIGEST_BYTES, digest
from veilshap.crypto.prg import SEED_BYTES

TREE = "OT seed tree"

K = 4
MESSAGE_BYTES = 2 * K * SEED_BYTES + 2 * DIGEST_BYTES


def grow(label: bytes, pairs: Sequence[Sequence[bytes]]) -> tuple[list[bytes], bytes]:
    """All seeds, and the message that gives all but one to the holder of one key of each pair."""
    nodes, message = {0: secrets.token_bytes(SEED_BYTES)}, b""
    for level, keys in enumerate(pairs):
        nodes = _children(label, level, nodes)
        message += b"".join(_add([keys[side], *_side(nodes, level, side)]) for side in range(2))
    leaves = sorted(nodes.items())
    proofs = [_proof(label, leaf) for _, leaf in leaves]
    seeds = [_seed(label, leaf) for _, leaf in leaves]
    return seeds, message + _add(proofs) + digest("tree", label, *proofs)


def regrow(
    label: bytes, missing: int, keys: Sequence[bytes], message: bytes, peer: str
) -> dict[int, bytes]:
    """The seeds but for number `missing`, from the keys for the complements of its bits."""
    nodes: dict[int, bytes] = {}
    for level, key in enumerate(keys):
        nodes = _children(label, level, nodes)
        sibling = (missing ^ 1 << level) % (2 << level)
        side = sibling >> level
        masked = message[(2 * level + side) * SEED_BYTES :][:SEED_BYTES]
        nodes[sibling] = _add([masked, key, *_side(nodes, level, side)])
    total, claimed = message[-2 * DIGEST_BYTES : -DIGEST_BYTES], message[-DIGEST_BYTES:]
    proofs = {number: _proof(label, leaf) for number, leaf in nodes.items()}
    proofs[missing] = _add([total, *proofs.values()])
    found = digest("tree", label, *(proofs[number] for number in sorted(proofs)))
    checks.require_equal(TREE, found, claimed, peer)
    return {number: _seed(label, leaf) for number, leaf in nodes.items()}


def _children(label: bytes, level: int, nodes: dict[int, bytes]) -> dict[int, bytes]:
    return {
        number | side << level: digest("tree node", label, node, side, size=SEED_BYTES)
        for number, node in nodes.items()
        for side in range(2)
    }


def _side(nodes: dict[int, bytes], level: int, side: int) -> list[bytes]:
    return [node for number, node in nodes.items() if number >> level == side]


def _proof(label: bytes, leaf: bytes) -> bytes:
    return digest("tree proof", label, leaf)


def _seed(label: bytes, leaf: bytes) -> bytes:
    return digest("tree seed", label, leaf, size=SEED_BYTES)


def _add(strings: Iterable[bytes]) -> bytes:
    return reduce(lambda x, y: bytes(a ^ b for a, b in zip(x, y, strict=True)), strings)
