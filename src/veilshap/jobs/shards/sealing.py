"""The model and all rows reach a shard as authenticated shares, made once in the main run.

So no party can give two shards, or two attempts at one, different inputs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from veilshap.circuits.floats import Floats, input_floats
from veilshap.engines import Bits, Engine
from veilshap.jobs.inputs import ModelFacts
from veilshap.jobs.party import Party
from veilshap.jobs.tasks.storing import keep_share
from veilshap.net.network import Network
from veilshap.stored.format import Share
from veilshap.stored.shares import load_bits
from veilshap.trees.chunking import even_slices
from veilshap.trees.rows import Rows, patterns, row_slices
from veilshap.trees.sharing import SecretModel


@dataclass(frozen=True)
class Sealed:
    share: Share
    shapes: dict[str, tuple[int, ...]]

    def open(self, engine: Engine, network: Network) -> dict[str, Bits]:
        """The bits, if no party has changed its share or brought another."""
        share = self.share
        return load_bits(engine, share.header_text, self.shapes, network.names, share, network.me)


@dataclass(frozen=True)
class Shard:
    """All that a worker is given."""

    facts: ModelFacts
    model: Sealed
    background: Mapping[str, tuple[Sealed, ...]]
    rows: tuple[Sealed, ...]
    #: Of the whole job, so that every shard rounds as a single process would.
    expected_rows: int


@dataclass(frozen=True)
class SealedRows(Rows):
    blocks: tuple[Sealed, ...]
    network: Network

    @classmethod
    def of(cls, party: Party, owner: str, blocks: tuple[Sealed, ...]) -> "SealedRows":
        count = sum(block.shapes["missing"][1] for block in blocks)
        return cls(party.job.number(owner), count, None, blocks, party.network)

    def chunks(self, model: SecretModel, bits_per_row: int) -> Iterator[Floats]:
        for block in self.blocks:
            codes, missing = Floats(**block.open(model.engine, self.network))
            for some in row_slices(model, missing.shape[1], bits_per_row):
                yield Floats(codes[:, :, some], missing[:, some])


class Sealer:
    """The tag of each share covers the run's id and a serial number, so none can stand in."""

    def __init__(self, party: Party, engine: Engine, facts: ModelFacts) -> None:
        self._party, self._engine, self._facts = party, engine, facts
        self._serial = 0

    def bits(self, raw: Mapping[str, Bits]) -> Sealed:
        self._serial += 1
        facts, origin = self._facts, f"input {self._serial} of the shards"
        share = keep_share(self._party, self._engine, facts.layout, facts.sizes, raw, origin)
        return Sealed(share, {name: bits.shape for name, bits in raw.items()})

    def rows(self, rows: Rows, some: slice) -> tuple[Sealed, ...]:
        """In blocks that fit the engine's memory."""
        sizes, engine, blocks = self._facts.sizes, self._engine, []
        categorical = np.isin(np.arange(sizes.features), sizes.categorical)
        most = engine.costs.chunk_bits // (sizes.features * sizes.float_bits)
        for block in even_slices(some.stop - some.start, most):
            shape, raw = (sizes.features, block.stop - block.start), None
            if rows.values is not None:
                raw = patterns(rows.values[some][block], sizes.float_bits, categorical).T
            floats = input_floats(engine, rows.owner, sizes.float_bits, shape, raw)
            blocks.append(self.bits(floats._asdict()))
        return tuple(blocks)
