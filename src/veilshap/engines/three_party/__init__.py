"""Engines for three parties. docs/protocols/three-party.md gives their protocols and arguments."""

from veilshap.engines.three_party.active import ActiveEngine
from veilshap.engines.three_party.passive import PassiveEngine

__all__ = ["ActiveEngine", "PassiveEngine"]
