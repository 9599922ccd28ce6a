"""Silent OT extension, with honest and with cheating senders."""

import numpy as np
import pytest
from support.cheating import needs_check, stopped_by, wrap
from support.parties import run_parties

from veilshap.ot import ferret
from veilshap.ot.ferret import NOISE, SilentExtension

toy = pytest.mark.usefixtures("toy_ferret", "dealt_base_ots")


def mismatch(macs, keys, delta_planes):
    return macs ^ keys ^ (macs[:, :1] & delta_planes)


@toy
@pytest.mark.parametrize("checked", [False, True])
def test_ots_stay_fresh_and_correlated_across_extensions(checked):
    sizes = [(3, 5), (200, 0), (7, 7), (0, 104), (1, 1), (333, 250), (0, 0)]

    def party(network):
        extension = SilentExtension(network, checked=checked)
        batches = [extension.extend(size[network.me], size[1 - network.me]) for size in sizes]
        return *(np.concatenate(side) for side in zip(*batches, strict=True)), extension

    results = run_parties(party, party)
    for me in range(2):
        macs, (_, keys, sender) = results[me][0], results[1 - me]
        assert len(macs) == sum(size[me] for size in sizes)
        assert not mismatch(macs, keys, sender.delta_planes).any()
        assert not keys[:, 0].any()
        assert len(np.unique(macs)) == macs.size


def test_the_real_sizes_cost_two_thirds_of_a_byte_and_give_even_choices():
    words = ferret.words_gained()

    def party(network):
        extension, wanted = SilentExtension(network, checked=True), [words, 0]
        extension.extend(wanted[network.me], wanted[1 - network.me])
        before = network.bytes_sent
        ots = extension.extend(wanted[network.me], wanted[1 - network.me])
        return ots, extension.delta_planes, network.bytes_sent - before

    ((macs, _), _, received), ((_, keys), delta, sent) = run_parties(party, party)
    assert not mismatch(macs, keys, delta).any()
    assert (received + sent) / (64 * words) == pytest.approx(0.645, abs=0.002)
    assert np.bitwise_count(macs[:, 0]).mean() == pytest.approx(32, abs=0.15)


@toy
def test_the_choices_are_a_codeword_plus_one_bit_of_noise_in_each_tree():
    """Without its noise, an extension would only repeat sums of earlier choices."""

    def party(network):
        extension, wanted = SilentExtension(network, checked=True), [ferret.words_gained(), 0]
        extension.extend(wanted[network.me], wanted[1 - network.me])
        return extension._ours._noise

    leaves = 2**ferret.LPN.depth
    noise = run_parties(party, party)[0].reshape(-1, leaves, ferret.PIECE_TREES, 2)[..., 0] & 1
    assert (noise.sum(axis=1) == 1).all()
    assert len(np.unique(noise.argmax(axis=1))) > leaves // 2


def against(spoil):
    """Party 1 sends its trees after `spoil(message)`, and proves the leaves that it really has."""

    def party(network):
        extension, wanted = SilentExtension(network, checked=True), [ferret.words_gained(), 0]

        def send(original, data):
            if isinstance(data, np.ndarray) and data.shape[-2:] == (ferret.PIECE_TREES, 2):
                spoil(data := data.copy())
            original(data)

        if network.me == 1:
            wrap(network.channels[0], "send", send)
        ots = extension.extend(wanted[network.me], wanted[1 - network.me])
        return ots[network.me], extension.delta_planes

    return lambda: run_parties(party, party)


@toy
@pytest.mark.parametrize(
    "trees", [[0], [-1], [0, 4], [0, 1], slice(None)], ids=lambda trees: f"trees {trees}"
)
@pytest.mark.parametrize("level", [0, -1, None], ids=["first level", "last level", "another key"])
def test_false_trees_are_caught(trees, level):
    def spoil(message):
        if level is None and message.ndim == 2:
            message[trees] ^= np.uint64(2)
        if level is not None and message.ndim == 4:
            message[level][:, trees] ^= np.uint64(2)

    (macs, _), (keys, delta) = needs_check(NOISE, against(spoil), honest=0)
    assert mismatch(macs, keys, delta).any()


@toy
def test_a_guess_at_the_noise_is_caught_when_wrong_and_harmless_when_right():
    def spoil(message):
        if message.ndim == 4 and not spoiled:
            message[0, 0, 0] ^= np.uint64(2)
            spoiled.append(True)

    verdicts = []
    for _ in range(30):
        spoiled = []
        received, (keys, delta) = against(spoil)()
        verdicts.append(stopped_by(received))
        assert verdicts[-1] or not mismatch(received[0], keys, delta).any()
    assert set(verdicts) == {NOISE, None}
