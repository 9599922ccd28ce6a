"""The one place where a security check passes or fails."""

from hmac import compare_digest

from veilshap.errors import CheatingDetected


def require(check: str, passed: bool, peer: str) -> None:
    if not passed:
        raise CheatingDetected(check, peer)


def require_equal(check: str, ours: bytes, theirs: bytes, peer: str) -> None:
    """Compare in constant time."""
    require(check, compare_digest(ours, theirs), peer)
