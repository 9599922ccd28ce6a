"""Engines that hold no data and have no peers, and add up what a protocol would send.

They follow each protocol's batching by its own constants. tests/jobs/test_estimate.py holds them
to the real protocols, so a change to what those send needs the same change here.
"""

from typing import Literal

from veilshap.engines.metering import three_party, two_party
from veilshap.engines.metering.hollow import MeteringEngine

__all__ = ["MeteringEngine", "metered"]


def metered(parties: int, security: Literal["active", "passive"]) -> MeteringEngine:
    module = two_party if parties == 2 else three_party
    engine: MeteringEngine = module.Active() if security == "active" else module.Passive()
    return engine
