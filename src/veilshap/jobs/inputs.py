"""What one party brings to a job."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, model_validator

from veilshap.models import Model, Schema
from veilshap.stored.format import Share
from veilshap.trees.sizes import ModelSizes

if TYPE_CHECKING:
    from veilshap.jobs.shards.sealing import Shard


class ModelFacts(BaseModel, frozen=True, extra="forbid"):
    """All that the other parties learn about a model."""

    layout: Schema
    sizes: ModelSizes

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        """Or a lying owner could make a peer's encoding fail on some values and not on others."""
        schema, sizes = self.layout, self.sizes
        labels = {n: len(known) for n, known in enumerate(schema.categories) if known is not None}
        if (
            (len(schema.features), len(schema.outputs)) != (sizes.features, sizes.outputs)
            or (schema.float_bits, tuple(labels)) != (sizes.float_bits, sizes.categorical)
            or max(labels.values(), default=0).bit_length() > sizes.category_bits
        ):
            raise ValueError("the sizes do not fit the schema")
        return self


@dataclass(frozen=True)
class OwnModel:
    secret: Model
    facts: ModelFacts


@dataclass(frozen=True)
class Table:
    """Rows as their owner gave them. Errors call them `source`."""

    cells: Any
    source: str

    def encode(self, schema: Schema) -> NDArray[np.float64]:
        return schema.encode(self.cells, self.source)


@dataclass(frozen=True)
class Encoded:
    """Rows that were encoded beforehand, which spares their party's process loading pandas."""

    values: NDArray[np.float64]

    def encode(self, schema: Schema) -> NDArray[np.float64]:
        return self.values


@dataclass(frozen=True)
class Examples:
    """A party's encoded training rows. Split by columns, they are in the order of their keys."""

    #: Which of the job's features the columns of `values` are.
    features: tuple[int, ...]
    values: NDArray[np.float64]
    targets: NDArray[np.float64] | None
    #: A digest of the keys.
    keys: bytes = b""


@dataclass(frozen=True)
class Inputs:
    model: OwnModel | None = None
    data: Table | Encoded | None = None
    background: Table | Encoded | None = None
    reference: Table | Encoded | None = None
    share: Share | None = None
    examples: Examples | None = None
    #: At a Dask worker, in place of all the others.
    shard: Shard | None = None

    @property
    def rows(self) -> Table | None:
        """The data as its owner gave it, to show beside a result."""
        return self.data if isinstance(self.data, Table) else None
