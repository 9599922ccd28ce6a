"""Splits a CSV file into a header and cells of text."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

import duckdb
import pandas as pd
from bs4.dammit import UnicodeDammit

from veilshap.errors import InputError
from veilshap.tables.columns import check_size
from veilshap.tables.layout import FIRST_ROWS, find_header, reach

SEPARATORS = "\t;|,"
"""The comma loses a tie, since it also marks decimals."""


def read_delimited(content: bytes, source: str) -> tuple[pd.DataFrame, str]:
    """The cells below the header, and the separator."""
    lines = _lines(content, source)
    separators = SEPARATORS
    if declared := re.fullmatch(r'"?sep=([\t;|, :])"?\s*', lines[0]):
        separators, lines[0] = declared[1], "\n"

    first_rows = {mark: _first_rows(lines, mark) for mark in separators}
    separator = max(separators, key=lambda mark: _agreement(list(first_rows[mark].values())))
    ends, rows = list(first_rows[separator]), list(first_rows[separator].values())
    check_size(len(rows), max(map(len, rows), default=0), source)
    header = find_header(rows, source)
    skipped = 0 if header is None else ends[header]
    width = len(rows[header or 0])
    cells = _split(lines, skipped, separator, width, source)
    return cells.set_axis(range(width) if header is None else rows[header], axis=1), separator


def _lines(content: bytes, source: str) -> list[str]:
    # A fixed order of encodings: statistical detectors misread short UTF-8 files.
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{source} is not a table: neither Parquet, Excel, nor text in UTF-8, UTF-16 "
            "or Windows-1252 without NUL characters."
        )
    return [f"{line}\n" for line in text.replace("\r\n", "\n").replace("\r", "\n").split("\n")]


def _first_rows(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The first rows that are not empty, by the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # the wrong separator, or a fault that DuckDB will locate
        for row in islice(filter(reach, reader), FIRST_ROWS):
            rows[reader.line_num] = row
    return rows


def _agreement(rows: list[list[str]]) -> int:
    """How many rows a separator splits into the same number of cells, if more than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0)


def _split(lines: list[str], skipped: int, separator: str, width: int, source: str) -> pd.DataFrame:
    """With the layout given, DuckDB reports ragged rows; left to guess, it would hide them."""
    blank = f" \t\n{separator}"
    body = [line if line.strip(blank) else "\n" for line in lines[skipped:]]
    check_size(len(body) - body.count("\n"), width, source)
    with duckdb.connect(config={"threads": 1}) as database:
        cells = database.read_csv(
            io.BytesIO("".join(body).encode()),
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
