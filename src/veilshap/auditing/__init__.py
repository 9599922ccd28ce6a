"""How far a background can bend an explanation, and how far it provably cannot, in plaintext."""

from veilshap.auditing.report import Report
from veilshap.auditing.running import audit

__all__ = ["Report", "audit"]
