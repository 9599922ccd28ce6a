"""Working through long arrays in pieces that fit an engine's memory."""

from collections.abc import Callable

from veilshap.circuits.floats import Floats
from veilshap.circuits.integers import add
from veilshap.circuits.numbers import resize
from veilshap.circuits.sums import total
from veilshap.engines import Bits, concatenate


def even_slices(count: int, most: int) -> list[slice]:
    """The fewest slices of up to `most` items, or of one if `most` is zero."""
    step = -(-count // -(-count // max(1, most)))
    return [slice(start, min(count, start + step)) for start in range(0, count, step)]


def by_rows(circuit: Callable[[Floats], Bits], rows: Floats, bits_per_row: int) -> Bits:
    """Apply a circuit that holds so many bits a row. Rows are the last axis of both ends."""
    assert rows.codes.engine
    most = rows.codes.engine.joint.costs.chunk_bits // bits_per_row
    slices = even_slices(rows.missing.shape[-1], most)
    chunks = (Floats(rows.codes[..., some], rows.missing[..., some]) for some in slices)
    return concatenate([circuit(chunk) for chunk in chunks], axis=-1)


class RunningTotal:
    """The sum of up to `count` numbers of one width, which come a few at a time."""

    def __init__(self, count: int, *, signed: bool) -> None:
        self._headroom, self._signed = (count - 1).bit_length(), signed
        self._sum: Bits | None = None

    def add(self, numbers: Bits) -> None:
        """Take in (bits, some, ...)."""
        width = len(numbers) + self._headroom
        more = resize(total(numbers, signed=self._signed), width, signed=self._signed)
        self._sum = more if self._sum is None else add(self._sum, more)

    @property
    def value(self) -> Bits:
        assert self._sum is not None
        return self._sum
