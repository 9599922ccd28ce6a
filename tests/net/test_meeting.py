"""Three parties over TLS on loopback, as threads."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

from veilshap.errors import CheatingDetected, InputError, PeerLost
from veilshap.net.agreement import compare_terms
from veilshap.net.identity import Identity
from veilshap.net.meeting import Address, Meeting, Member, callers, listen

NAMES = ("alice", "bob", "carol")


def meet(
    body,
    *,
    hidden=0,
    terms=({}, {}, {}),
    present=(0, 1, 2),
    timeouts=(30, 30, 30),
    greeting=compare_terms,
):
    """Party `hidden` accepts no connections. The parties start in the order of `present`."""
    identities = [Identity.create(name, timedelta(days=1)) for name in NAMES]
    listeners = [listen(Address("127.0.0.1", 0)) for _ in NAMES]
    members = [
        Member(name, identity.certificate, None if p == hidden else Address(*port.getsockname()))
        for p, (name, identity, port) in enumerate(zip(NAMES, identities, listeners, strict=True))
    ]

    def party(me):
        time.sleep(0.05 * present.index(me))
        greet = partial(greeting, terms=terms[me])
        meeting = Meeting(members, me, identities[me], greet, timeouts[me])
        network = meeting.hold(listeners[me] if callers(members, me) else None, lambda line: None)
        try:
            return body(network)
        finally:
            network.close()

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(party, me) for me in sorted(present)]
    for listener in listeners:
        listener.close()
    return [future.exception() or future.result() for future in futures]


@pytest.mark.parametrize(("hidden", "order"), [(0, (0, 1, 2)), (1, (2, 1, 0)), (2, (1, 2, 0))])
def test_large_messages_cross_in_all_directions(hidden, order):
    def message(sender):
        return np.arange(1_500_001, dtype=np.uint64) * np.uint64(sender + 1)

    def body(network):
        for channel in network.channels.values():
            channel.send(message(network.me))
            channel.send(b"end")
        return all(
            np.array_equal(channel.receive_array(1_500_001), message(peer))
            and channel.receive(3) == b"end"
            for peer, channel in network.channels.items()
        )

    assert meet(body, hidden=hidden, present=order) == [True] * 3


def test_all_three_learn_which_field_differs():
    terms = [{"security": security} for security in ("active", "active", "passive")]
    errors = meet(lambda network: None, terms=terms)
    assert all(isinstance(e, InputError) and '"security"' in str(e) for e in errors)
    assert all("carol" in str(error) for error in errors[:2])


def test_a_failed_check_is_not_hidden_by_an_earlier_loss():
    def greeting(channel, terms):
        if terms and channel.peer == "bob":
            raise PeerLost("bob left")
        if terms:
            time.sleep(0.3)
            raise CheatingDetected("well-formed announcement", channel.peer)

    alice, *_ = meet(lambda network: None, terms=({"wary": True}, {}, {}), greeting=greeting)
    assert isinstance(alice, CheatingDetected)


def test_the_absent_party_is_named():
    errors = meet(lambda network: None, present=(0, 1), timeouts=(0.5, 0.5, 0))
    assert all(isinstance(error, PeerLost) and "carol" in str(error) for error in errors)
