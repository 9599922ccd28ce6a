"""Where the header is among a file's first rows."""

from collections.abc import Sequence

from veilshap.errors import InputError
from veilshap.tables.cells import is_missing, is_number

FIRST_ROWS = 200
"""How many rows that are not empty decide on the separator and the header."""


def reach(row: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def find_header(rows: Sequence[Sequence[str]], source: str) -> int | None:
    """The header's index among rows that are not empty, or None if they hold numbers alone.

    Titles and notes above it are narrower than the table.
    """
    reaches = [reach(row) for row in rows]
    usual = max(reaches[1:] or reaches, key=lambda width: (reaches.count(width), width))
    start = next(n for n, width in enumerate(reaches) if 2 * width > usual)
    # A title with a few separators in it can be nearly as wide as a narrow table.
    for index in range(start, len(rows)):
        if reaches[index] >= usual:
            if not any(is_number(cell.strip()) for cell in rows[index]):
                start = index
            break
    cells = [cell.strip() for cell in rows[start][: reaches[start]]]
    counts_columns = [cell for cell in cells if cell] == [
        str(n) for n in range(sum(map(bool, cells)))
    ]
    if counts_columns or not all(is_number(cell) or is_missing(cell) for cell in cells):
        return start
    if start:
        raise InputError(
            f"{source} has no header that fits its rows: they have {usual} cells, "
            f"and the line above them has {reaches[start - 1]}."
        )
    return None
