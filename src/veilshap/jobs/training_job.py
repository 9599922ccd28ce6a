"""The job of training a tree."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from veilshap.errors import InputError
from veilshap.jobs.job import Job, Names, Whole, distinct
from veilshap.models.schema import Label, Schema
from veilshap.training.plan import MAX_CATEGORIES, MAX_CLASSES, MAX_DEPTH, Plan
from veilshap.trees.sizes import MAX_FEATURES


class TrainJob(Job):
    """With `id`, the parties hold different columns of the same rows. Without, different rows."""

    data: Annotated[Names, Field(min_length=1)]
    target: str
    classes: Annotated[tuple[Label, ...], AfterValidator(distinct)] = ()
    regression: bool = False
    id: str | None = None
    max_depth: Annotated[Whole, Field(ge=1, le=MAX_DEPTH)]
    min_samples_leaf: Annotated[Whole, Field(ge=1)] = 1
    reveal_to: Names = ()

    def givers(self) -> Mapping[str, tuple[str, ...]]:
        return {"data": self.data}

    def roles(self) -> Mapping[str, tuple[str, ...]]:
        return {**self.givers(), "reveal_to": self.reveal_to}

    def model_schema(self) -> Schema:
        names = tuple(map(str, self.classes))
        outputs = names if len(names) > 2 else names[-1:] or (self.target,)
        about: dict[str, Any] = {"outputs": outputs, "classes": self.classes or None}
        return self.columns().model_copy(update={"float_bits": 32, **about})

    def plan(self, rows: int) -> Plan:
        labels = map(self.categories.get, self.features)
        counts = tuple(None if known is None else len(known) for known in labels)
        return Plan(rows, counts, len(self.classes) or None, self.max_depth, self.min_samples_leaf)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if bool(self.classes) == self.regression:
            raise InputError("set either classes, the target's labels, or regression = true")
        if self.target in self.features or self.id in (self.target, *self.features):
            raise InputError("the target, the id and the features must be different columns")
        counts = [
            ("classes", len(self.classes), MAX_CLASSES),
            ("features", len(self.features), MAX_FEATURES),
            *((f"categories of {n!r}", len(c), MAX_CATEGORIES) for n, c in self.categories.items()),
        ]
        for what, count, most in counts:
            if count > most:
                raise InputError(f"there are {count:,} {what}, and the limit is {most:,}")
        for name, labels in self.categories.items():
            if not labels:
                raise InputError(f"categories: {name!r} lists no label")
        return self
