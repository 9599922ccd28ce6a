"""From a user's table to the numbers that a model's trees compare."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilshap.errors import InputError
from veilshap.models.schema import Label, Schema
from veilshap.tables.cells import (
    cell_error,
    is_missing,
    missing_spellings,
    note_missing_spellings,
    numbers,
    plain_value,
)
from veilshap.tables.columns import check_size, find_columns, quoted


def select(schema: Schema, table: Any, source: str) -> pd.DataFrame:
    if isinstance(table, pd.Series):
        table = table.to_frame().T.infer_objects()
    has_header = isinstance(table, pd.DataFrame)
    frame = table if has_header else _array_as_frame(table, source)
    check_size(len(frame), frame.shape[1], source)
    if schema.named and has_header:
        positions = find_columns(frame, schema.features, source, needed_by="the model")
        return _renamed(frame.iloc[:, positions], schema.features)
    if frame.shape[1] != len(schema.features):
        lacks_names = "it has no column names" if schema.named else "the model has no feature names"
        raise InputError(
            f"{source} has {frame.shape[1]} columns and the model takes {len(schema.features)}. "
            f"As {lacks_names}, give exactly the model's columns, in its order."
        )
    own_names = [name for name in frame.columns if isinstance(name, str)]
    keeps_names = not schema.named and len(set(own_names)) == len(schema.features)
    return _renamed(frame, tuple(own_names) if keeps_names else schema.features)


def encode(schema: Schema, table: Any, source: str) -> NDArray[np.float64]:
    frame = select(schema, table, source)
    rows = np.empty(frame.shape)
    for feature, labels in enumerate(schema.categories):
        column = frame.iloc[:, feature]
        if labels is None:
            rows[:, feature] = schema.as_compared(numbers(column, source))
        else:
            rows[:, feature] = _codes(column, labels, schema.refuses_unseen, source)
    return rows


def _array_as_frame(table: Any, source: str) -> pd.DataFrame:
    if hasattr(table, "toarray"):
        raise InputError(
            f"{source} is a sparse matrix, whose gaps could be zeros or missing values. "
            "Give a dense array."
        )
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if array.ndim not in (1, 2):
        raise InputError(f"{source} must be a DataFrame, or an array of rows and columns.")
    return pd.DataFrame(np.atleast_2d(array)).infer_objects()


def _renamed(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    renamed = frame.set_axis(list(names), axis=1)
    spellings = missing_spellings(frame)
    pairs = zip(frame, names, strict=True)
    note_missing_spellings(renamed, {new: spellings[old] for old, new in pairs if old in spellings})
    return renamed


def _codes(
    column: pd.Series, labels: tuple[Label, ...], refuses_unseen: bool, source: str
) -> NDArray[np.float64]:
    """Each cell's label: the one equal to it, or else the one that differs only in spelling."""
    exact = {label: code for code, label in enumerate(labels)}
    similar: dict[object, list[int]] = {}
    for code, label in enumerate(labels):
        similar.setdefault(plain_value(label), []).append(code)
    kinds = {type(label) for label in labels}

    def code_of(cell: Any, row: int) -> float:
        if cell in exact:
            return exact[cell]
        value = plain_value(cell)
        matches = similar.get(value, [])
        if len(matches) > 1:
            matches = [code for code in matches if str(labels[code]).strip() == cell] or matches
        if len(matches) > 1:
            options = " or ".join(quoted(labels[code]) for code in matches)
            raise cell_error(column, row, source, f"could be the category {options}")
        if matches:
            return matches[0]
        if is_missing(cell):
            return np.nan
        if kinds == {int} and not isinstance(value, int):
            raise cell_error(column, row, source, "is not a category code: a whole number")
        if refuses_unseen or (kinds == {float} and isinstance(value, str)):
            raise cell_error(column, row, source, "is not a category that the model knows")
        return len(labels)

    positions, cells = pd.factorize(column)
    seen, first_rows = np.unique(positions, return_index=True)
    codes = [code_of(*pair) for pair in zip(cells, first_rows[seen >= 0], strict=True)]
    # Reading a file turns "?" among numbers into a gap, but this model may know it as a category.
    spelled = [code_of(cell, 0) for cell in missing_spellings(column).get(column.name, ())]
    gaps = np.unique(spelled or [np.nan])
    if len(gaps) > 1:
        raise InputError(
            f"{source}, column {quoted(column.name)}: missing values are spelled in several ways, "
            "and the model knows one of them as a category. Use one spelling."
        )
    return np.append(codes, gaps)[positions]
