"""Base OTs: Masny and Rindal (2019), "Endemic Oblivious Transfer", on Diffie-Hellman over Ed25519.

The receiver sends points (r_0, r_1) with r_c + H_c(r_(1-c)) = bG, and can know the logarithm of
only that sum. The sender sends A = aG, and key j is a hash of a (r_j + H_j(r_(1-j))).

Departure: one A serves the batch. As McQuoid, Rosulek and Roy (2021) require for that, every hash
takes the run, the sender and the OT's index, and the keys take the transcript too.
"""

import secrets
from collections.abc import Sequence

from nacl import bindings as sodium

from veilshap.crypto import checks
from veilshap.crypto.hashing import digest
from veilshap.crypto.prg import SEED_BYTES
from veilshap.net.network import Network
from veilshap.ot import other_party

POINT = "base OT point"

_POINT_BYTES = 32
_IDENTITY = (1).to_bytes(_POINT_BYTES, "little")


def base_ots(network: Network, choices: Sequence[int]) -> tuple[list[list[bytes]], list[bytes]]:
    """Random OTs each way in one round: our pairs of keys, and the peer's keys that we chose."""
    peer = other_party(network)
    ours = [digest("base OT", network.run_id, network.me, i) for i in range(len(choices))]
    theirs = [digest("base OT", network.run_id, 1 - network.me, i) for i in range(len(choices))]

    a, bs = _scalar(), [_scalar() for _ in choices]
    our_a = sodium.crypto_scalarmult_ed25519_base_noclamp(a)
    our_rs = [_program(*ot) for ot in zip(theirs, choices, bs, strict=True)]
    message = peer.exchange(our_a + b"".join(point for rs in our_rs for point in rs))

    points = [message[at : at + _POINT_BYTES] for at in range(0, len(message), _POINT_BYTES)]
    checks.require(POINT, all(map(sodium.crypto_core_ed25519_is_valid_point, points)), peer.peer)
    their_a, pairs = points[0], []
    for label, rs in zip(ours, zip(points[1::2], points[2::2], strict=True), strict=True):
        publics = [_public_key(label, rs, j) for j in range(2)]
        checks.require(POINT, _IDENTITY not in publics, peer.peer)
        pairs.append([_key(label, our_a, rs, j, a, publics[j]) for j in range(2)])
    chosen = [
        _key(label, their_a, rs, choice, b, their_a)
        for label, rs, choice, b in zip(theirs, our_rs, choices, bs, strict=True)
    ]
    return pairs, chosen


def _scalar() -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(secrets.token_bytes(64))


def _hash_to_group(label: bytes, j: int, point: bytes) -> bytes:
    """Elligator reaches half of the group, and the sum of two of its images is uniform."""
    uniform = digest("base OT point", label, j, point, size=64)
    halves = map(sodium.crypto_core_ed25519_from_uniform, (uniform[:32], uniform[32:]))
    return sodium.crypto_core_ed25519_add(*halves)


def _program(label: bytes, choice: int, b: bytes) -> Sequence[bytes]:
    other = sodium.crypto_scalarmult_ed25519_base_noclamp(_scalar())
    public = sodium.crypto_scalarmult_ed25519_base_noclamp(b)
    chosen = sodium.crypto_core_ed25519_sub(public, _hash_to_group(label, choice, other))
    return ((chosen, other), (other, chosen))[choice]


def _public_key(label: bytes, rs: Sequence[bytes], j: int) -> bytes:
    return sodium.crypto_core_ed25519_add(rs[j], _hash_to_group(label, j, rs[1 - j]))


def _key(label: bytes, a: bytes, rs: Sequence[bytes], j: int, scalar: bytes, point: bytes) -> bytes:
    shared = sodium.crypto_scalarmult_ed25519_noclamp(scalar, point)
    return digest("base OT key", label, a, *rs, j, shared, size=SEED_BYTES)
