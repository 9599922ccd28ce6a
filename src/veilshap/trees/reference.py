"""Test a secret background against another party's secret reference sample.

Three things are compared: each column, the model's predictions, and their interaction part, which
is what is left of a prediction without each feature's partial dependence. Swapping values within
columns keeps the columns, and hides in the spread of the predictions, but it moves that part.

Every compared number is the same function of a row and of all the rows as a set. So if both samples
come from one population, every split of the numbers is equally likely, as rank tests need.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from veilshap.circuits.floats import Floats
from veilshap.circuits.integers import subtract
from veilshap.circuits.logic import all_of
from veilshap.circuits.numbers import resize, value_of
from veilshap.circuits.sums import total
from veilshap.engines import Bits, Vectors, concatenate, pack, public, stack
from veilshap.trees.chunking import RunningTotal, even_slices
from veilshap.trees.conditions import Conditions
from veilshap.trees.ensemble import WIDTH, Ensemble
from veilshap.trees.progress import Progress
from veilshap.trees.sharing import SecretModel
from veilshap.trees.two_samples import gap_p_values, largest_gap, wins, wins_p_value
from veilshap.trees.worths import BATCH, Counted, where_set, worths_in_chunks

Subject = Literal["column", "prediction", "interaction"]

#: The most often that an honest background is flagged, by all the tests together.
LEVEL = 0.05
#: How the level is shared out. Each share is split evenly over the features or the outputs.
SHARES: dict[Subject, float] = {"column": 0.2, "prediction": 0.4, "interaction": 0.4}


class Finding(NamedTuple):
    """One test, of the feature or output with this `number`."""

    subject: Subject
    number: int
    statistic: float
    p_value: float
    threshold: float

    @property
    def flagged(self) -> bool:
        return self.p_value <= self.threshold


class Sample:
    """Secret rows, kept compactly so that the very same bits can be read again."""

    def __init__(self) -> None:
        self._chunks: list[Vectors] = []
        self.count = 0

    def absorb(self, rows: Floats) -> None:
        self._chunks.append(pack(concatenate([rows.codes, rows.missing[None]]).moveaxis(0, 1)))
        self.count += rows.missing.shape[1]

    def read(self, features: slice = slice(None)) -> Iterator[Floats]:
        for chunk in self._chunks:
            cells = chunk[features].unpack().moveaxis(1, 0)
            yield Floats(cells[:-1], cells[-1])

    def keys(self, features: slice) -> Bits:
        """(bits, rows, features). Missing values are equal, and above all others."""
        columns = [rows.codes | rows.missing for rows in self.read(features)]
        return concatenate(columns, axis=2).moveaxis(2, 1)


def compare(
    model: SecretModel, background: Sample, reference: Sample, to: Sequence[int], progress: Progress
) -> list[Finding] | None:
    """Every test's result at the parties `to`, and None at the others."""
    sizes, n, m = model.sizes, background.count, reference.count
    chunk_bits = model.engine.costs.chunk_bits
    groups = even_slices(sizes.features, chunk_bits // ((n + m) * (sizes.float_bits + 1)))
    gaps, ranks = list[Bits](), []
    for group in groups:
        progress("Checking the background", len(gaps), len(groups) + sizes.outputs)
        gaps.append(largest_gap(background.keys(group), reference.keys(group)))
    for parts in model.parts:
        progress("Checking the background", len(gaps), len(groups) + sizes.outputs)
        scores = RunningTotal(len(parts), signed=True)
        for part in parts:
            scores.add(_scores(part, [background, reference], chunk_bits)[:, None])
        keys = concatenate([scores.value[:-1], ~scores.value[-1:]]).moveaxis(2, 1)
        gaps.append(largest_gap(keys[:, :n, :1], keys[:, n:, :1]))
        ranks.append(wins(keys[:, :n, 1:], keys[:, n:, 1:]))
    statistics = [resize(x, len(ranks[0]), signed=False) for x in gaps + ranks]
    opened = model.engine.reveal(concatenate(statistics, axis=1), to)
    if opened is None:
        return None
    distances, won = np.split(value_of(opened, signed=False), [-sizes.outputs])
    by_gap = np.c_[distances / (n * m), gap_p_values(distances, n, m)].tolist()
    results: dict[Subject, list[list[float]]] = {
        "column": by_gap[: sizes.features],
        "prediction": by_gap[sizes.features :],
        "interaction": [[u / (2 * n * m), wins_p_value(u, n, m)] for u in won.tolist()],
    }
    return [
        Finding(subject, number, statistic, p_value, LEVEL * SHARES[subject] / len(tests))
        for subject, tests in results.items()
        for number, (statistic, p_value) in enumerate(tests)
    ]


def _scores(ensemble: Ensemble, samples: Sequence[Sample], chunk_bits: int) -> Bits:
    """Each row's prediction and its interaction part, both up to a constant: (bits, 2, rows)."""
    slots, leaves = ensemble.sizes.slots, ensemble.sizes.leaves
    size, conditions = sum(sample.count for sample in samples), Conditions(ensemble)
    blocks = even_slices(leaves, chunk_bits // ((slots + 1) * WIDTH * min(size, BATCH)))
    pooled = [Counted(ensemble.values[:, block], slots, size) for block in blocks]
    for rows in (rows for sample in samples for rows in sample.read()):
        failures = conditions.failures(rows)
        for block, counted in zip(blocks, pooled, strict=True):
            counted.absorb(failures[:, block])
    width = WIDTH + (leaves * (slots + 1)).bit_length()
    sums = RunningTotal(len(blocks), signed=True)
    for block, counted in zip(blocks, pooled, strict=True):
        # The coalitions of each slot alone, whose worths are the partial dependence, and of all.
        coalitions = public(np.c_[np.eye(slots), np.ones(slots)][:, None])
        coalitions = coalitions.broadcast_to((slots, block.stop - block.start, slots + 1))
        worths = worths_in_chunks(counted, coalitions, chunk_bits).moveaxis(2, 1)
        by_batch = []
        for batch in counted.batches:
            met = ~batch.unpack()
            terms = where_set(worths, concatenate([met, all_of(met)[None]]))
            additive = total(
                terms[:, :-1].reshape(WIDTH, -1, batch.width), signed=True, width=width
            )
            prediction = total(terms[:, -1], signed=True, width=width)
            by_batch.append(stack([prediction, subtract(prediction, additive)]).moveaxis(0, 1))
        sums.add(concatenate(by_batch, axis=2)[:, None])
    return sums.value[:width]
