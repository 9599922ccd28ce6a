"""Parties as threads of one process, over socket pairs with the real framing and no TLS."""

import secrets
import socket
import threading
from itertools import combinations

from veilshap.net.network import Network
from veilshap.net.wire import Wire

NAMES = ("alice", "bob", "carol")


def run_parties(*bodies, timeout=60):
    """Run `body(network)` for each party. Returns each one's result, or the exception it raised.

    `network.sent` lists the (peer's number, size) of each frame that a party sent.
    """
    networks = connected_networks(len(bodies), timeout)
    outcomes = [None] * len(bodies)

    def run(party):
        try:
            outcomes[party] = bodies[party](networks[party])
        except BaseException as error:
            outcomes[party] = error
        finally:
            networks[party].close(linger=timeout)

    threads = [threading.Thread(target=run, args=(p,), daemon=True) for p in range(len(bodies))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return outcomes


def connected_networks(parties, timeout):
    wires = [{} for _ in range(parties)]
    for low, high in combinations(range(parties), 2):
        wires[low][high], wires[high][low] = (Wire(end, timeout) for end in socket.socketpair())
    networks = [Network(NAMES[:parties], me, wires[me]) for me in range(parties)]
    run_id = secrets.token_bytes(32)
    for network in networks:
        network.run_id = run_id
        network.sent = []
        for peer, channel in network.channels.items():
            channel.send = _recording(channel.send, peer, network.sent)
    return networks


def _recording(send, peer, sent):
    def record_and_send(data):
        sent.append((peer, memoryview(data).nbytes))
        send(data)

    return record_and_send
