"""Explain a secret model on secret rows, and open the result to its recipients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilshap.circuits.numbers import value_of
from veilshap.circuits.sums import combination, total
from veilshap.engines import Bits, stack
from veilshap.trees import games
from veilshap.trees.exact import ExactShap
from veilshap.trees.progress import Progress, silent
from veilshap.trees.rows import Rows
from veilshap.trees.sharing import OFFSET_BITS, SecretModel


@dataclass(frozen=True)
class Attributions:
    values: NDArray[np.float64]
    """(rows, features, outputs)."""
    base: NDArray[np.float64]
    """(outputs,)."""
    error_bound: float
    """Rounding has moved no value by more than this."""

    @property
    def prediction(self) -> NDArray[np.float64]:
        """(rows, outputs)."""
        return self.base + self.values.sum(axis=1)


class Explainer:
    """A model prepared for a background: the rows of one or more parties, or None for its covers.

    `expected_rows` only steers how much is worth tabling. Any number of rows can be explained.
    """

    def __init__(
        self,
        model: SecretModel,
        background: Sequence[Rows] | None,
        *,
        expected_rows: int,
        progress: Progress = silent,
    ) -> None:
        self._model, self._progress = model, progress
        size = None if background is None else sum(rows.count for rows in background)
        self._whole = size or 1
        chunk_bits = model.engine.costs.chunk_bits
        self._parts = [
            ExactShap(part, chunk_bits, size, expected_rows)
            for parts in model.parts
            for part in parts
        ]
        done = 0
        for rows in background or ():
            for chunk in rows.chunks(model, self._parts[0].bits_per_background_row):
                for part in self._parts:
                    part.absorb(chunk)
                done += chunk.missing.shape[1]
                progress("Reading the background", done, self._whole)
        blocks = sum(len(part.blocks) for part in self._parts)
        for done, _ in enumerate(step for part in self._parts for step in part.prepare()):
            progress("Preparing the model", done + 1, blocks)
        expected = self._by_output([part.base() for part in self._parts])
        shift = games.shift_for(self._whole)
        terms = [(self._whole, model.offsets), (2**shift, expected)]
        self._base = combination(terms, OFFSET_BITS + 1, signed=True, drop=shift)

    def _by_output(self, parts: Sequence[Bits]) -> Bits:
        """Add up signed numbers (bits, ...) from each part, to (bits, outputs, ...)."""
        sizes, numbers = self._model.sizes, stack(parts)
        numbers = numbers.reshape(sizes.outputs, sizes.parts, *numbers.shape[1:])
        return total(numbers.moveaxis(0, 2).moveaxis(0, 1), signed=True)

    def _attributions(self, rows: Rows) -> Iterator[Bits]:
        """(bits, outputs, features, rows), a chunk of rows at a time."""
        done, sizes = 0, self._model.sizes
        results = len(self._parts) * sizes.features * OFFSET_BITS
        for chunk in rows.chunks(self._model, max(results, self._parts[0].bits_per_row)):
            yield self._by_output([part.attributions(chunk) for part in self._parts])
            done += chunk.missing.shape[1]
            self._progress("Explaining", done, rows.count)

    def explain(self, rows: Rows, to: Sequence[int]) -> Attributions | None:
        """The SHAP values of the rows, at the parties `to`, and None at the others."""
        model, first = self._model, self._parts[0]
        chunks = []
        for attributions in self._attributions(rows):
            if (opened := model.engine.reveal(attributions, to)) is not None:
                chunks.append(value_of(opened, signed=True).T)
        base, scales = model.engine.reveal(self._base, to), model.reveal_scales(to)
        if base is None or scales is None:
            return None
        return Attributions(
            values=np.concatenate(chunks) * first.unit * scales,
            base=value_of(base, signed=True) * games.unit_of_shares(self._whole) * scales,
            error_bound=model.sizes.parts * first.error * float(scales.max()),
        )
