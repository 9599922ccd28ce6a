"""BLAKE3 as a random oracle, with its inputs kept apart."""

from typing import Any

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

DIGEST_BYTES = 32

Part = bytes | int | NDArray[Any]


class Transcript:
    """A running hash of a sequence of parts. Different purposes give independent hashes."""

    def __init__(self, purpose: str) -> None:
        self._state = blake3(derive_key_context=f"veilshap {purpose}")

    def add(self, *parts: Part) -> None:
        for part in parts:
            body = _as_bytes(part)
            self._state.update(len(body).to_bytes(8, "little"))
            self._state.update(body)

    def digest(self, size: int = DIGEST_BYTES) -> bytes:
        return self._state.digest(size)


def digest(purpose: str, *parts: Part, size: int = DIGEST_BYTES) -> bytes:
    transcript = Transcript(purpose)
    transcript.add(*parts)
    return transcript.digest(size)


def _as_bytes(part: Part) -> bytes | memoryview:
    if isinstance(part, int):
        return part.to_bytes(8, "little")
    if isinstance(part, bytes):
        return part
    return np.ascontiguousarray(part).reshape(-1).view(np.uint8).data
