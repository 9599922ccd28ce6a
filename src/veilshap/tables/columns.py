"""Finding columns by name, and the limits on a table's size."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from veilshap.errors import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 10_000_000


def check_size(rows: int, columns: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than the limit of {MAX_ROWS:,} rows.")
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than the limit of {MAX_CELLS:,} cells.")
    if rows == 0:
        raise InputError(f"{source} has no rows.")


def fold(name: object) -> str:
    """A name without what people and libraries change: case, and spaces or underscores."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().strip().removeprefix("'")
    return re.sub(r"[\s_]+", "_", text)


def quoted(text: object) -> str:
    """A user's text, short and on one line, for a message."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text)[:81])
    return f'"{shown[:77]}..."' if len(shown) > 80 else f'"{shown}"'


def find_column(table: pd.DataFrame, name: str, source: str) -> str:
    """The table's own spelling of a column's name."""
    return table.columns[find_columns(table, [name], source)[0]]


def find_columns(
    table: pd.DataFrame, names: Sequence[str], source: str, *, needed_by: str | None = None
) -> list[int]:
    """The position of each name: the column spelled the same, or else the one that folds alike."""
    headers = [str(header) for header in table.columns]
    wanted = set(names)
    alike: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        alike.setdefault(fold(header), []).append(position)

    found: dict[int, str] = {}
    absent = []
    for name in names:
        candidates = alike.get(fold(name), [])
        matches = [n for n in candidates if headers[n] == name] or [
            n for n in candidates if headers[n] not in wanted and n not in found
        ]
        if len(matches) > 1:
            numbers = " and ".join(str(n + 1) for n in matches[:2])
            raise InputError(f"{source}: columns {numbers} could both be {quoted(name)}.")
        if matches:
            found[matches[0]] = name
        else:
            absent.append(name)
    if not absent:
        return list(found)

    message = f"{source} has no column {quoted(absent[0])}"
    message += f", which {needed_by} needs" if needed_by else ""
    message += f" ({len(absent) - 1} more are missing)." if len(absent) > 2 else "."
    if isinstance(table.columns, pd.RangeIndex):
        raise InputError(f"{message} It has no header with column names.")
    spare = {fold(header): header for n, header in enumerate(headers) if n not in found}
    closest = difflib.get_close_matches(fold(absent[0]), spare, n=1, cutoff=0.5)
    raise InputError(f"{message} Closest: {quoted(spare[closest[0]])}." if closest else message)
