"""Base OTs and their extension, with honest and with cheating parties."""

import secrets
from unittest.mock import patch

import numpy as np
import pytest
from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from support.cheating import ERRORS, error_plane, needs_check, stopped_by, without, wrap
from support.parties import run_parties
from support.transfers import mismatch

from veilshap.ot import base, softspoken, trees
from veilshap.ot.ferret import SilentExtension
from veilshap.ot.softspoken import CONSISTENCY, Extension


def test_base_ots_give_the_chosen_key_only():
    choices = [[0, 1, 1, 0], [1, 1, 0, 0]]
    results = run_parties(*[lambda network: base.base_ots(network, choices[network.me])] * 2)
    for sender in range(2):
        pairs, chosen = results[sender][0], results[1 - sender][1]
        assert chosen == [pair[c] for pair, c in zip(pairs, choices[1 - sender], strict=True)]
    assert len({key for pairs, _ in results for pair in pairs for key in pair}) == 16


def test_echoing_base_ots_gives_unrelated_keys():
    def echo(network):
        network.channels[0].send(network.channels[0].receive_at_most(1000))

    (pairs, chosen), _ = run_parties(lambda network: base.base_ots(network, [0, 1]), echo)
    assert not set(chosen) & {key for pair in pairs for key in pair}


def cancelling_points(network):
    """Valid points whose sum with the hash is the identity."""
    other = sodium.crypto_scalarmult_ed25519_base_noclamp(base._scalar())
    label = base.digest("base OT", network.run_id, 0, 0)
    negated = sodium.crypto_core_ed25519_sub(base._IDENTITY, base._hash_to_group(label, 0, other))
    return other + negated + other


@pytest.mark.parametrize(
    "points",
    [
        lambda network: base._IDENTITY * 3,
        lambda network: bytes(32) * 3,
        lambda network: (2).to_bytes(32, "little") * 3,
        cancelling_points,
    ],
    ids=["identity", "order four", "off the curve", "cancelling"],
)
def test_bad_points_are_refused(points):
    def run():
        return run_parties(
            lambda network: base.base_ots(network, [0]),
            lambda network: network.channels[0].exchange(points(network)),
        )[0]

    assert stopped_by(run()) == base.POINT
    with without(base.POINT):
        assert isinstance(run(), CryptoError), "libsodium is the second line of defence"


@pytest.mark.parametrize("missing", range(16))
def test_a_tree_gives_all_seeds_but_one_or_fails(missing):
    pairs = [[secrets.token_bytes(16) for _ in range(2)] for _ in range(trees.K)]
    keys = [pair[1 - (missing >> level & 1)] for level, pair in enumerate(pairs)]
    seeds, message = trees.grow(b"label", pairs)
    expected = {number: seed for number, seed in enumerate(seeds) if number != missing}
    assert trees.regrow(b"label", missing, keys, message, "bob") == expected

    forged = bytearray(message)
    for side in range(2):
        forged[(2 * (missing % trees.K) + side) * 16] ^= 1

    def run():
        return run_parties(lambda _: trees.regrow(b"label", missing, keys, bytes(forged), "bob"))

    assert needs_check(trees.TREE, run, honest=0)[0] != expected


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("kind", [Extension, SilentExtension])
@pytest.mark.usefixtures("toy_ferret")
def test_extension_gives_fresh_correlated_ots(kind, checked):
    sizes = [(1, 0), (0, 3), (softspoken._PIECE_WORDS + 5, 9), (7, 7), (0, 104), (333, 250), (0, 0)]

    def party(network):
        extension = kind(network, checked=checked)
        batches = [extension.extend(size[network.me], size[1 - network.me]) for size in sizes]
        return *(np.concatenate(side) for side in zip(*batches, strict=True)), extension

    results = run_parties(party, party)
    for me in range(2):
        macs, (_, keys, sender) = results[me][0], results[1 - me]
        assert len(macs) == sum(size[me] for size in sizes)
        assert not mismatch(macs, keys, sender.delta_planes).any()
        assert not keys[:, 0].any()
        assert len(np.unique(macs)) == macs.size
        assert 30 < np.count_nonzero(sender.delta_planes) < 98


@pytest.mark.parametrize("error", ERRORS)
def test_a_receiver_cannot_choose_differently_in_different_groups(error):
    def honest(network):
        extension = Extension(network, checked=True)
        return extension.extend(0, 11).keys, extension.delta_planes

    def cheater(network):
        errors = iter(np.split(np.append(error_plane(error, 11), np.uint64(0)), [8]))

        def skew(corrections, u):
            sent = corrections(u)
            sent[15:] ^= next(errors)
            return sent

        extension = Extension(network, checked=True)
        wrap(extension, "_corrections", skew)
        return extension.extend(11, 0).macs

    with patch.object(softspoken, "_PIECE_WORDS", 8):
        (keys, delta), macs = needs_check(CONSISTENCY, lambda: run_parties(honest, cheater), 0)
    # The keys now depend on half of Delta alone, which a later hash would give away.
    half = np.where(np.arange(128) < 64, np.uint64(0), delta)
    assert np.array_equal(mismatch(macs, keys, delta), error_plane(error, 11)[:, None] & half)
