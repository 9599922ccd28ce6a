"""Reads a CSV, Parquet or Excel file into a DataFrame."""

import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from veilshap.errors import InputError
from veilshap.files import PathLike, read_bytes
from veilshap.tables.columns import check_size, find_columns, quoted
from veilshap.tables.conversion import convert
from veilshap.tables.layout import FIRST_ROWS, find_header, reach

MAX_FILE_BYTES = 2**28
TOTALS = {"total", "totals", "grand total", "sum", "gesamt", "summe"}


def read_table(path: PathLike, *, text: Sequence[str] = ()) -> pd.DataFrame:
    """A file's rows. Columns of numbers become numbers, except those named in `text`.

    In a column of text only empty cells are missing, as "NA" may be a label: see `with_gaps`.
    """
    source = str(path)
    content = read_bytes(path, limit=MAX_FILE_BYTES)
    separator = ""
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        cells = _read_parquet(content, source)
    elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        cells = _tidy(_read_workbook(content, source), source)
    elif re.match(rb'[\s\[]*\{\s*"[^"]*"\s*:', content):
        raise InputError(f"{source} is JSON, and a table must be CSV, Parquet or Excel.")
    else:
        from veilshap.tables.delimited import read_delimited

        cells, separator = read_delimited(content, source)
        cells = _tidy(cells, source)
    keys = find_columns(cells, text, source)
    for key in keys:
        as_text = cells.iloc[:, key].astype(object).map(_cell_text, na_action="ignore")
        cells.isetitem(key, as_text.to_numpy(object))
    return convert(cells, keys, separator, source)


def _read_parquet(content: bytes, source: str) -> pd.DataFrame:
    import duckdb
    from fsspec.implementations.memory import MemoryFileSystem

    files = MemoryFileSystem(skip_instance_cache=True)
    files.store = {}
    files.pipe_file("/table", content)
    try:
        with duckdb.connect(config={"threads": 1}) as database:
            database.register_filesystem(files)
            table = database.read_parquet("memory:///table")
            rows, columns = table.shape
            check_size(rows, columns, source)
            return table.df().drop(columns="__index_level_0__", errors="ignore")
    except duckdb.Error:
        raise InputError(f"{source} is a damaged Parquet file.") from None


def _read_workbook(content: bytes, source: str) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in shown]
        sheets = [sheet for sheet in sheets if sheet.height]
    except CalamineError:
        raise InputError(f"{source} is not a workbook, or is damaged or encrypted.") from None
    if len(sheets) > 1:
        names = ", ".join(quoted(sheet.name) for sheet in sheets)
        raise InputError(f"{source} has several sheets with data ({names}). Keep only one.")
    if sheets:
        check_size(sheets[0].height, sheets[0].width, source)
    rows = [list(map(_cell_text, row)) for sheet in sheets for row in sheet.to_python()]
    rows = [row for row in rows if reach(row)]
    check_size(len(rows), 0, source)
    header = find_header(rows[:FIRST_ROWS], source)
    if header is None:
        return pd.DataFrame(rows)
    return pd.DataFrame(rows[header + 1 :], columns=rows[header])


def _cell_text(cell: Any) -> str:
    """Spreadsheets hold whole numbers as floats. Other floats keep every digit."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _tidy(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """Without empty rows, columns that have neither name nor content, and spaces around names."""
    blank = cells.isna() | cells.isin([""])
    if not isinstance(cells.columns, pd.RangeIndex):
        cells = cells.rename(columns=str.strip)
    nameless = cells.columns == ""
    kept = cells.loc[~blank.all(axis=1).to_numpy(), ~(blank.all().to_numpy() & nameless)]
    check_size(len(kept), kept.shape[1], source)
    first_cells = kept.iloc[:, 0].fillna("").str.strip(" :").str.lower()
    if len(kept) > 2 and first_cells.iloc[-1] in TOTALS - set(first_cells.iloc[:-1]):
        raise InputError(
            f"{source}, row {len(kept)}: {quoted(kept.iloc[-1, 0])} looks like a summary of the "
            "rows above it. Remove it or, if it is data, move it up."
        )
    if len(kept.columns) > 1 and cells.columns[0] == kept.columns[0] == "":
        kept = kept.iloc[:, 1:]  # the index, which pandas and R write by default
    return kept.reset_index(drop=True)
