"""Private, tamper-evident SHAP for tree models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from veilshap.errors import CheatingDetected, InputError, PeerLost, VeilshapError

if TYPE_CHECKING:
    from veilshap.api import connect, explain, predict
    from veilshap.auditing import audit

__all__ = [
    "CheatingDetected",
    "InputError",
    "PeerLost",
    "VeilshapError",
    "audit",
    "connect",
    "explain",
    "predict",
]


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that commands and party processes start quickly."""
    if name == "audit":
        return import_module("veilshap.auditing").audit
    if name in __all__:
        return getattr(import_module("veilshap.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
