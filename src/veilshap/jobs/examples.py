"""A party reads and checks its own training table, before it connects."""

import os
from typing import Any

import numpy as np
import pandas as pd
from blake3 import blake3
from numpy.typing import NDArray

from veilshap.errors import InputError
from veilshap.jobs.inputs import Examples, Table
from veilshap.jobs.training_job import TrainJob
from veilshap.models import Schema
from veilshap.tables import find_column, numbers, read_table
from veilshap.tables.cells import cell_error, is_missing, plain_value
from veilshap.tables.columns import fold, quoted
from veilshap.training.plan import MAX_TARGET


def read_examples(source: Any, key: str | None) -> Table:
    """A file or a DataFrame. Keys stay text, so that long ones keep all their digits."""
    if isinstance(source, str | os.PathLike):
        return Table(read_table(source, text=[key] if key else []), str(source))
    if not isinstance(source, pd.DataFrame):
        raise InputError("training data must be a file or a DataFrame, with the target in it")
    return Table(source, "data")


def encode_examples(job: TrainJob, table: Table) -> Examples:
    """Split by columns, a party gives those of the job's columns that its table has."""
    cells, source, schema = table.cells, table.source, job.model_schema()
    present = set(map(fold, cells.columns))
    own = [n for n, name in enumerate(job.features) if not job.id or fold(name) in present]
    has_target = not job.id or fold(job.target) in present
    if not own and not has_target:
        raise InputError(f"{source} has none of the job's features, nor its target.")
    job.plan(max(len(cells), 1))
    values = np.empty((len(cells), 0))
    if own:
        names, labels = zip(*((job.features[n], schema.categories[n]) for n in own), strict=True)
        columns = schema.model_copy(update={"features": names, "categories": labels})
        values = columns.encode(cells, source)
        for row, place in np.argwhere(np.isinf(values))[:1].tolist():
            column = columns.select(cells, source).iloc[:, place]
            raise cell_error(column, row, source, "is too large: features go up to 3.4e38")
    targets = _targets(job, table) if has_target else None
    if not job.id:
        return Examples(tuple(own), values, targets)
    order, keys = _sorted_keys(cells[find_column(cells, job.id, source)], source)
    return Examples(tuple(own), values[order], None if targets is None else targets[order], keys)


def _targets(job: TrainJob, table: Table) -> NDArray[np.float64]:
    column, source = table.cells[find_column(table.cells, job.target, table.source)], table.source
    if job.regression:
        targets = numbers(column, source)
        bad, problem = np.abs(targets) >= MAX_TARGET, f"is past the limit of {MAX_TARGET:.0e}"
    else:
        labels = Schema(features=(job.target,), categories=(job.classes,), outputs=("",))
        targets = labels.encode(table.cells, source)[:, 0]
        bad, problem = targets == len(job.classes), "is none of the job's classes"
    for row in np.flatnonzero(np.isnan(targets))[:1].tolist():
        raise InputError(
            f"{source}, row {row + 1}: the target {quoted(job.target)} is missing. "
            "Fill it in, or leave the row out."
        )
    for row in np.flatnonzero(bad)[:1].tolist():
        raise cell_error(column, row, source, problem)
    return targets


def _sorted_keys(column: pd.Series, source: str) -> tuple[list[int], bytes]:
    """The rows in the order of their keys, and a digest of those. Spelling does not count."""
    rows: dict[str, int] = {}
    for row, cell in enumerate(column.tolist()):
        if is_missing(cell):
            raise InputError(f"{source}, row {row + 1}: the key {quoted(column.name)} is missing.")
        if (first := rows.setdefault(repr(plain_value(cell)), row)) != row:
            raise cell_error(column, row, source, f"is also the key of row {first + 1}")
    keys = sorted(rows)
    return [rows[key] for key in keys], blake3("\n".join(keys).encode()).digest()
