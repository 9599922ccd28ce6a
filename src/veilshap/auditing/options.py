"""An audit's options: their checks, and what they imply where some are left out."""

from dataclasses import replace
from math import ceil, inf
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from veilshap.auditing.columns import Limits
from veilshap.errors import InputError

DEFAULT_DROP = 0.05

Movement = Annotated[float, Field(ge=0)]


class Options(BaseModel, frozen=True):
    output: Literal["raw", "probability"]
    search: Literal["genetic", "greedy"] | None
    population: Annotated[int, Field(ge=4, le=10_000)] | None
    generations: Annotated[int, Field(ge=1, le=100_000)] | None
    alpha: Annotated[float, Field(ge=0, le=1)]
    ranking: Literal["kendall", "weighted"]
    budget: Movement | None
    swaps: bool
    drop: Annotated[int, Field(ge=0)] | None
    move: Movement | None
    top: Annotated[int, Field(ge=1)]
    seed: Annotated[int, Field(ge=0)]
    workers: int | None
    hides: bool
    has_target: bool
    compares: bool

    @classmethod
    def checked(cls, **options: Any) -> Self:
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()}
        try:
            return cls(**plain)
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise InputError(first["msg"].removeprefix("Value error, ")) from None
            wanted = first["msg"].removeprefix("Input ")
            raise InputError(f"{first['loc'][0]} {wanted}, not {first['input']!r}.") from None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.hides and self.has_target:
            raise ValueError("give either hide or target, not both.")
        if self.search == "greedy" and (self.population or self.generations):
            raise ValueError("population and generations are for the genetic search.")
        if self.swaps and self.asks_genetic:
            raise ValueError("swaps are for the greedy search.")
        if self.asks_genetic and 0 in (self.move, self.budget):
            raise ValueError("the genetic search moves cells, so move and budget cannot be 0.")
        if self.compares and (self.search or self._asks_moves):
            raise ValueError("compare takes the place of a search, and of its options.")
        if self.workers is not None and not (self.workers == -1 or 1 <= self.workers <= 1024):
            raise ValueError("workers should be from 1 to 1024, or -1 for every core.")
        return self

    @property
    def asks_genetic(self) -> bool:
        return bool(self.search == "genetic" or self.population or self.generations)

    @property
    def _asks_moves(self) -> bool:
        return self.asks_genetic or self.swaps or self.budget is not None

    def limits(self, rows: int) -> tuple[Limits, Limits]:
        """What the bounds and the verdict cover, and what the search may do.

        The search can exceed the first only if it moves cells and `drop` alone is given.
        """
        if self.drop is not None and self.drop >= rows:
            raise InputError(f"drop must leave some of the background's {rows:,} rows.")
        asks_attack = not self.compares and (self.search or self.hides or self.has_target)
        if self.drop is None and self.move is None and not (asks_attack or self._asks_moves):
            limits = Limits(drop=min(ceil(DEFAULT_DROP * rows), rows - 1))
            return limits, limits
        is_drop_only = self.drop is not None and not self._asks_moves
        move = self.move if self.move is not None else 0.0 if is_drop_only else inf
        budget = inf if self.budget is None else self.budget
        search = Limits(self.drop or 0, move, budget, self.swaps)
        if self.move is not None:
            return Limits(search.drop, move), search
        return (replace(search, swaps=False) if self.drop is None else Limits(self.drop)), search
