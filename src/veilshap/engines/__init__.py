"""Engines evaluate Boolean circuits on secret bits. Nothing above them asks which one runs."""

from typing import Literal

from veilshap.engines.bits import Bits, broadcast, concatenate, public, stack, together, zeros
from veilshap.engines.clear import ClearEngine
from veilshap.engines.engine import Costs, Engine
from veilshap.engines.vectors import Vectors, matmul, pack
from veilshap.net.network import Network

__all__ = [
    "Bits",
    "ClearEngine",
    "Costs",
    "Engine",
    "Vectors",
    "broadcast",
    "concatenate",
    "matmul",
    "pack",
    "public",
    "stack",
    "start",
    "together",
    "zeros",
]


def start(network: Network, security: Literal["active", "passive"]) -> Engine:
    """This party's engine for the parties of `network`."""
    from veilshap.engines import two_party

    protocol = {"active": two_party.ActiveEngine, "passive": two_party.PassiveEngine}[security]
    return protocol(network)
