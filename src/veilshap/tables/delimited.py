"""Splits a CSV file into a header and cells of text."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import charset_normalizer
import duckdb
import pandas as pd

from veilshap.errors import InputError
from veilshap.tables.columns import MAX_ROWS, check_size
from veilshap.tables.layout import FIRST_ROWS, find_header, reach

SEPARATORS = "\t;|,"
"""The comma loses a tie, since it also marks decimals."""


def read_delimited(content: bytes, source: str) -> tuple[pd.DataFrame, str]:
    """The cells below the header, and the separator."""
    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=10
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            f"{source} is not a table: neither Parquet, Excel, nor text in UTF-8, UTF-16 "
            "or Windows-1252."
        )
    lines = io.StringIO(str(decoded), newline=None).readlines()
    separators = SEPARATORS
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        separators, lines[0] = declared[1], "\n"
    check_size(len(lines) - FIRST_ROWS if len(lines) > MAX_ROWS else 1, 0, source)

    first_rows = {mark: _first_rows(lines, mark, source) for mark in separators}
    separator = max(separators, key=lambda mark: _agreement(list(first_rows[mark].values())))
    ends, rows = list(first_rows[separator]), list(first_rows[separator].values())
    check_size(len(rows), max(map(len, rows), default=0), source)
    header = find_header(rows, source)
    skipped = 0 if header is None else ends[header]
    width = len(rows[header or 0])
    cells = _split(lines, skipped, separator, width, source)
    return cells.set_axis(range(width) if header is None else rows[header], axis=1), separator


def _first_rows(lines: list[str], separator: str, source: str) -> dict[int, list[str]]:
    """The first rows that are not empty, by the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        numbered = ((reader.line_num, row) for row in reader if reach(row))
        return dict(islice(numbered, FIRST_ROWS))
    except csv.Error:
        if separator != ",":
            return {}
        raise InputError(f"{source}: a cell is too long, or a quote is never closed.") from None


def _agreement(rows: list[list[str]]) -> float:
    """How many rows a separator splits into the same number of cells, if more than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0)


def _split(lines: list[str], skipped: int, separator: str, width: int, source: str) -> pd.DataFrame:
    """With the layout given, DuckDB reports ragged rows; left to guess, it would hide them."""
    empty = f' \t\n"{separator}'
    body = "".join(line if line.strip(empty) or '"' in line else "\n" for line in lines[skipped:])
    check_size(len(body.strip()) and 1, width, source)
    with duckdb.connect(config={"threads": 1}) as database:
        cells = database.read_csv(
            io.BytesIO(body.encode()),
            auto_detect=False,
            header=False,
            sep=separator,
            quotechar='"',
            escapechar='"',
            columns={str(n): "VARCHAR" for n in range(width)},
            store_rejects=True,
            rejects_limit=1,
        ).df()
        rejected = database.sql("SELECT line, error_type FROM reject_errors").fetchall()
    if rejected:
        line, fault = min(rejected)
        problem = {
            "MISSING COLUMNS": f"it has fewer than the table's {width} cells",
            "TOO MANY COLUMNS": f"it has more than the table's {width} cells",
        }.get(fault, "a quote is misplaced or never closed, or the line is too long")
        raise InputError(f"{source}, line {skipped + line}: {problem}.")
    return cells
