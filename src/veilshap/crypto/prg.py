"""Random bits from AES-128 in counter mode."""

import secrets
from functools import cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilshap.crypto import Words

SEED_BYTES = 16
_PIECE_BYTES = 1 << 16


@cache
def _zeros() -> memoryview:
    return memoryview(bytes(_PIECE_BYTES))


class Prg:
    """One endless stream. Two holders of a seed see the same stream, however they cut it up."""

    def __init__(self, seed: bytes) -> None:
        self._encrypt = Cipher(algorithms.AES128(seed), modes.CTR(bytes(16))).encryptor()

    @classmethod
    def fresh(cls) -> "Prg":
        """A stream that nobody else knows."""
        return cls(secrets.token_bytes(SEED_BYTES))

    def fill(self, buffer: memoryview) -> None:
        """Overwrite a view of bytes."""
        zeros = _zeros()
        while len(buffer) > _PIECE_BYTES:
            self._encrypt.update_into(zeros, buffer)
            buffer = buffer[_PIECE_BYTES:]
        self._encrypt.update_into(zeros[: len(buffer)], buffer)

    def words(self, *shape: int) -> Words:
        words = np.empty(shape, np.uint64)
        self.fill(words.reshape(-1).view(np.uint8).data)
        return words

    def permutation(self, size: int) -> NDArray[np.intp]:
        """Ties make no order likelier than uniform by more than a factor 1 + size^2 / 2^64."""
        return np.argsort(self.words(size), kind="stable")
