"""Engines for two parties. docs/protocols/two-party.md gives the protocols and their arguments."""

from veilshap.engines.two_party.active import ActiveEngine
from veilshap.engines.two_party.passive import PassiveEngine

__all__ = ["ActiveEngine", "PassiveEngine"]
