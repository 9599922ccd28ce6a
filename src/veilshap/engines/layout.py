"""NumPy's indexing, broadcasting and transposing, for arrays whose elements are single lanes."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilshap.engines.lanes import U, Words, copy_runs, repeat_lanes, transpose_lanes, word_count

Shape = tuple[int, ...]
_ORIGIN = np.zeros(1, U)
# Fewer lanes than this are quicker to move one by one than as a 64 by 64 block.
_LEAST_BLOCK = 96


class Axis(NamedTuple):
    """One axis of a view: `size` lanes `stride` apart, or lanes at the given `offsets`."""

    size: int
    stride: int = 0
    offsets: Any = None


def axes_of(shape: Shape) -> list[Axis]:
    axes, stride = [], 1
    for size in reversed(shape):
        axes.append(Axis(size, stride))
        stride *= size
    return axes[::-1]


def index_axes(shape: Shape, key: Any) -> tuple[int, list[Axis]]:
    """The first lane and the axes of `array[key]`. Each index array picks along its own axis."""
    keys = list(key) if isinstance(key, tuple) else [key]
    rest = [slice(None)] * (len(shape) - sum(k is not None and k is not ... for k in keys))
    ellipsis = next((i for i, k in enumerate(keys) if k is ...), len(keys))
    keys[ellipsis : ellipsis + 1] = rest
    remaining = iter(axes_of(shape))
    start, axes = 0, []
    for item in keys:
        if item is None:
            axes.append(Axis(1))
            continue
        size, stride, _ = next(remaining)
        if isinstance(item, slice):
            picked = range(size)[item]
            start += picked.start * stride
            axes.append(Axis(len(picked), picked.step * stride))
        elif isinstance(item, int | np.integer):
            start += range(size)[item] * stride
        else:
            offsets = np.arange(size)[item] * stride
            axes.append(Axis(len(offsets), offsets=offsets))
    return start, axes


def _merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same view on the fewest axes, so that runs are as long as they can be."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.offsets is not None:
            merged.append(axis)
        elif axis.size == 1:
            continue
        elif merged and merged[-1].offsets is None and merged[-1].stride == axis.size * axis.stride:
            merged[-1] = Axis(merged[-1].size * axis.size, axis.stride)
        else:
            merged.append(axis)
    return merged


def _lanes(axes: Sequence[Axis], start: int = 0) -> Words:
    """Where each element of a view sits. A negative offset wraps, and wraps back when added."""
    lanes = np.array([start], np.int64)
    for size, stride, offsets in axes:
        lanes = np.add.outer(lanes, np.arange(size) * stride if offsets is None else offsets)
    return lanes.reshape(-1).view(U)


def gather(words: Words, start: int, axes: Sequence[Axis]) -> Words:
    """A dense copy of a view."""
    size, planes = prod(axis.size for axis in axes), words.shape[1]
    result = np.zeros((word_count(size), planes), U)
    if size == 0:
        return result
    source, target = words.reshape(-1), result.reshape(-1)
    axes = _merged(axes) or [Axis(1, 1)]
    last = axes[-1]
    along = next((i for i, axis in enumerate(axes) if axis.stride == 1), len(axes) - 1)
    block = min(axes[along].size, 64) * min(prod(axis.size for axis in axes[along + 1 :]), 64)
    if last.offsets is None and last.stride in (0, 1):
        outer, inner = _lanes(axes[:-2], start), _lanes(axes[-2:-1])
        if last.stride:
            copy_runs(source, outer, inner, U(last.size), target, U(0), U(last.size), U(planes))
        else:
            repeat_lanes(source, outer, inner, U(last.size), target, U(planes))
    elif axes[along].stride == 1 and block > _LEAST_BLOCK:
        dense = axes_of(tuple(axis.size for axis in axes))
        starts, ats = _lanes(axes[:along], start), _lanes(dense[:along])
        rows, columns = _lanes(axes[along + 1 :]), _lanes([dense[along]])
        transpose_lanes(source, starts, rows, target, ats, columns, U(planes))
    else:
        repeat_lanes(source, _lanes(axes[:-1], start), _lanes([last]), U(1), target, U(planes))
    return result


def take_rows(words: Words, rows: NDArray[np.int64], length: int) -> Words:
    """Rows of `length` lanes each, in the given order."""
    result = np.zeros((word_count(len(rows) * length), words.shape[1]), U)
    source, starts, run = words.reshape(-1), (rows * length).view(U), U(length)
    copy_runs(source, _ORIGIN, starts, run, result.reshape(-1), U(0), run, U(words.shape[1]))
    return result


def is_dense(axes: Sequence[Axis]) -> bool:
    """Whether a view is one run of lanes."""
    merged = _merged(axes)
    return not merged or (len(merged) == 1 and merged[0].stride == 1)


def place(
    words: Words, rows: int, length: int, stride: int, target: Words, at: int, step: int
) -> None:
    """Copy `rows` runs of `length` lanes, `stride` apart, into a zeroed target, `step` apart."""
    starts = np.arange(rows, dtype=U) * U(stride)
    source, planes = words.reshape(-1), U(words.shape[-1])
    copy_runs(source, _ORIGIN, starts, U(length), target.reshape(-1), U(at), U(step), planes)


def align(words: Words, rows: int, length: int, multiple: int = 1) -> Words:
    """Start each row on a word of its own: (rows, words, planes), a `multiple` of words a row."""
    count = -(-word_count(length) // multiple) * multiple
    if length == 64 * count:
        return words.reshape(rows, count, words.shape[1])
    aligned = np.zeros((rows, count, words.shape[1]), U)
    place(words, rows, length, length, aligned, 0, 64 * count)
    return aligned


def compact(aligned: Words, length: int) -> Words:
    """The inverse of `align`. Lanes past `length` in each row are dropped."""
    rows, count, planes = aligned.shape
    aligned = np.ascontiguousarray(aligned)
    if length == 64 * count:
        return aligned.reshape(rows * count, planes)
    words = np.zeros((word_count(rows * length), planes), U)
    place(aligned, rows, length, 64 * count, words, 0, length)
    return words
