"""Random bits from AES-128 in counter mode."""

import secrets
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilshap.crypto import Words

SEED_BYTES = 16
_ZEROS = memoryview(bytes(1 << 16))


class Prg:
    """One endless stream. Two holders of a seed see the same stream, however they cut it up."""

    def __init__(self, seed: bytes) -> None:
        cipher = Cipher(algorithms.AES128(seed), modes.CTR(bytes(16)))
        self._encrypt = cipher.encryptor().update_into

    @classmethod
    def fresh(cls) -> "Prg":
        """A stream that nobody else knows."""
        return cls(secrets.token_bytes(SEED_BYTES))

    def fill(self, buffer: memoryview) -> None:
        """Overwrite a view of bytes."""
        for start in range(0, len(buffer), len(_ZEROS)):
            self._encrypt(_ZEROS[: len(buffer) - start], buffer[start:])

    @staticmethod
    def fill_each(streams: Sequence["Prg"], buffers: Sequence[memoryview]) -> None:
        """`fill` with less overhead, for buffers of one size, at most 64 KiB."""
        zeros = _ZEROS[: len(buffers[0])]
        assert len(zeros) == len(buffers[0])
        for stream, buffer in zip(streams, buffers, strict=True):
            stream._encrypt(zeros, buffer)

    def words(self, *shape: int) -> Words:
        words = np.empty(shape, np.uint64)
        self.fill(words.reshape(-1).view(np.uint8).data)
        return words

    def permutation(self, size: int) -> NDArray[np.intp]:
        """Ties make no order likelier than uniform by more than a factor 1 + size^2 / 2^64."""
        return np.argsort(self.words(size), kind="stable")
