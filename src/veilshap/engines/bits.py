"""Arrays of secret bits, which behave like NumPy's arrays of Booleans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from veilshap.engines import layout
from veilshap.engines.lanes import ALL, U, Words, multiply_into, pack_lanes, word_count
from veilshap.engines.layout import Axis, Shape

if TYPE_CHECKING:
    from veilshap.engines.engine import Engine


class Bits:
    """This party's share of an array of bits. It never changes once made.

    `words` is `uint64[words, planes]`: the bits in C order, 64 to a word, with the unused lanes of
    the last word zero. What the planes mean is up to `engine`, which is None for public bits.
    Only `&` and `|` between two secrets cost anything.
    """

    __slots__ = ("engine", "shape", "words")

    def __init__(self, engine: Engine | None, shape: Shape, words: Words) -> None:
        self.engine = engine
        self.shape = shape
        self.words = words

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a secret cannot steer a branch; use where()")

    def __repr__(self) -> str:
        return f"Bits{self.shape}"

    def __xor__(self, other: Bits) -> Bits:
        x, y = _matched(self, other)
        return Bits(x.engine, x.shape, x.words ^ y.words)

    def __and__(self, other: Bits) -> Bits:
        if self.engine is None or other.engine is None:
            x, y = broadcast(self, other)
            return Bits(x.engine or y.engine, x.shape, x.words & y.words)
        x, y = _matched(self, other)
        assert x.engine is not None
        return x.engine.and_(x, y)

    def __or__(self, other: Bits) -> Bits:
        return ~(~self & ~other)

    def __invert__(self) -> Bits:
        one = np.array([ALL]) if self.engine is None else self.engine.one
        # A long row, since NumPy is slow to broadcast over one or two planes.
        ones = np.tile(one, len(self.words)).reshape(self.words.shape)
        ones ^= self.words
        return trimmed(self.engine, self.shape, ones)

    def __getitem__(self, key: Any) -> Bits:
        if isinstance(key, np.ndarray):  # Picking rows is so common that it has a short way.
            rows, rest = np.arange(len(self))[key], self.shape[1:]
            words = layout.take_rows(self.words, rows, prod(rest))
            return Bits(self.engine, (len(rows), *rest), words)
        return self._view(*layout.index_axes(self.shape, key))

    def __iter__(self) -> Iterator[Bits]:
        rest = self.shape[1:]
        for words in layout.align(self.words, len(self), prod(rest)):
            yield Bits(self.engine, rest, words)

    def reshape(self, *shape: int) -> Bits:
        known = prod(size for size in shape if size != -1)
        shape = tuple(self.size // known if size == -1 else size for size in shape)
        if prod(shape) != self.size:
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return Bits(self.engine, shape, self.words)

    def transpose(self, *order: int) -> Bits:
        axes = layout.axes_of(self.shape)
        return self._view(0, [axes[axis] for axis in order])

    def moveaxis(self, source: int, destination: int) -> Bits:
        order = list(range(self.ndim))
        order.insert(destination % self.ndim, order.pop(source))
        return self.transpose(*order)

    def broadcast_to(self, shape: Shape) -> Bits:
        if shape == self.shape:
            return self
        if np.broadcast_shapes(shape, self.shape) != shape:
            raise ValueError(f"cannot broadcast {self.shape} to {shape}")
        axes = layout.axes_of((1,) * (len(shape) - self.ndim) + self.shape)
        pairs = zip(axes, shape, strict=True)
        return self._view(0, [axis if axis.size == size else Axis(size) for axis, size in pairs])

    def parity(self) -> Bits:
        """The XOR along the first axis."""
        rows = layout.align(self.words, len(self), prod(self.shape[1:]))
        return Bits(self.engine, self.shape[1:], np.bitwise_xor.reduce(rows, axis=0))

    def mapped(self, matrix: ArrayLike) -> Bits:
        """`matrix @ self` over GF(2) along the first axis, for a public matrix."""
        matrix = np.asarray(matrix, np.bool_)
        length = prod(self.shape[1:])
        rows = layout.align(self.words, len(self), length)
        product = np.zeros((len(matrix), *rows.shape[1:]), U)
        flat = rows.shape[1] * rows.shape[2]
        multiply_into(
            pack_lanes(matrix), rows.reshape(1, len(self), flat), product.reshape(1, -1, flat)
        )
        return Bits(self.engine, (len(matrix), *self.shape[1:]), layout.compact(product, length))

    def _view(self, start: int, axes: list[Axis]) -> Bits:
        shape = tuple(axis.size for axis in axes)
        size = prod(shape)
        whole = start % 64 == 0 and (size % 64 == 0 or start + size == self.size)
        if size and whole and layout.is_dense(axes):
            words = self.words[start // 64 : word_count(start + size)]
        else:
            words = layout.gather(self.words, start, axes)
        return Bits(self.engine, shape, words)


def trimmed(engine: Engine | None, shape: Shape, words: Words) -> Bits:
    """Bits on fresh `words`, whose unused lanes are cleared so that they can never be opened."""
    if used := prod(shape) % 64:
        words[-1] &= U(2**used - 1)
    return Bits(engine, shape, words)


def public(values: ArrayLike) -> Bits:
    """Bits that every party knows. They mix freely with any engine's."""
    bits = np.asarray(values, np.bool_)
    return Bits(None, bits.shape, pack_lanes(bits)[:, None])


def zeros(*shape: int) -> Bits:
    return Bits(None, shape, np.zeros((word_count(prod(shape)), 1), U))


def common_engine(*engines: Engine | None) -> Engine | None:
    """Where secrets meet: with one party if it knows them all, and between all otherwise."""
    distinct = {engine for engine in engines if engine is not None}
    return distinct.pop().joint if len(distinct) > 1 else next(iter(distinct), None)


def together(*arrays: Bits) -> Sequence[Bits]:
    """The same arrays on one engine."""
    first = arrays[0].engine
    if all(array.engine is first for array in arrays):
        return arrays
    engine = common_engine(*(array.engine for array in arrays))
    assert engine is not None
    return [engine.adopt(array) for array in arrays]


def broadcast(*arrays: Bits) -> Sequence[Bits]:
    first = arrays[0].shape
    if all(array.shape == first for array in arrays):
        return arrays
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return [array.broadcast_to(shape) for array in arrays]


def _matched(x: Bits, y: Bits) -> Sequence[Bits]:
    return (x, y) if x.engine is y.engine and x.shape == y.shape else broadcast(*together(x, y))


def concatenate(arrays: Sequence[Bits], axis: int = 0) -> Bits:
    if len(arrays) == 1:
        return arrays[0]
    arrays = together(*arrays)
    axis %= arrays[0].ndim
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    if any(a.shape[:axis] != before or a.shape[axis + 1 :] != after for a in arrays):
        raise ValueError(f"cannot concatenate {[a.shape for a in arrays]} along axis {axis}")
    shape = (*before, sum(array.shape[axis] for array in arrays), *after)
    words = np.zeros((word_count(prod(shape)), arrays[0].words.shape[1]), U)
    at, rows, step = 0, prod(before), prod(shape[axis:])
    for array in arrays:
        length = prod(array.shape[axis:])
        layout.place(array.words, rows, length, length, words, at, step)
        at += length
    return Bits(arrays[0].engine, shape, words)


def stack(arrays: Sequence[Bits]) -> Bits:
    """Join arrays along a new first axis, broadcasting them to one shape."""
    arrays = broadcast(*together(*arrays))
    first = arrays[0]
    words = layout.compact(np.array([array.words for array in arrays]), first.size)
    return Bits(first.engine, (len(arrays), *first.shape), words)
