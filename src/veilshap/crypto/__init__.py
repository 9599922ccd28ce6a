"""Building blocks that every protocol shares: randomness, hashes, commitments and fields."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
