"""AES under a public key, which the protocols take for a random permutation of blocks."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veilshap.crypto import Words
from veilshap.crypto.prg import Prg


class Permutation:
    """Takes the next key from a public stream."""

    def __init__(self, keys: Prg) -> None:
        cipher = Cipher(algorithms.AES128(keys.words(2).tobytes()), modes.ECB())
        self._encrypt = cipher.encryptor().update_into

    def __call__(self, blocks: Words) -> Words:
        # The library wants room for one block more than it writes.
        result = np.empty(blocks.size + 2, np.uint64)
        self._encrypt(blocks.reshape(-1).view(np.uint8).data, result.view(np.uint8).data)
        return result[:-2].reshape(blocks.shape)
