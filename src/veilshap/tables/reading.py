"""Reads a CSV, Parquet or Excel file into a DataFrame."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd

from veilshap.errors import InputError
from veilshap.files import PathLike, read_bytes
from veilshap.tables.columns import MAX_ROWS, check_size, find_columns
from veilshap.tables.conversion import convert
from veilshap.tables.layout import FIRST_ROWS, find_header, reach

MAX_FILE_BYTES = 2**29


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
        cells = _read_workbook(content, source)
    else:
        from veilshap.tables.delimited import read_delimited

        cells, separator = read_delimited(content, source)
    cells = _without_blanks(cells)
    check_size(*cells.shape, source)
    keys = find_columns(cells, text, source)
    for key in keys:
        cells.isetitem(key, cells.iloc[:, key].map(_cell_text, na_action="ignore").astype(object))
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
            check_size(*table.shape, source)
            return table.df().drop(columns="__index_level_0__", errors="ignore")
    except duckdb.Error:
        raise InputError(f"{source} is a damaged Parquet file.") from None


def _read_workbook(content: bytes, source: str) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    except CalamineError:
        raise InputError(f"{source} is not a workbook, or is damaged or encrypted.") from None
    if len(sheets) > 1:
        names = ", ".join(f'"{sheet.name}"' for sheet in sheets)
        raise InputError(f"{source} has several sheets with data ({names}). Keep only one.")
    check_size(len(sheets), 0, source)
    rows = [list(map(_cell_text, row)) for row in sheets[0].to_python(nrows=MAX_ROWS + FIRST_ROWS)]
    rows = [row for row in rows if reach(row)]
    check_size(len(rows), 0, source)
    header = find_header(rows[:FIRST_ROWS], source)
    if header is None:
        return pd.DataFrame(rows)
    return pd.DataFrame(rows[header + 1 :], columns=rows[header])


def _cell_text(cell: Any) -> str:
    """Spreadsheets hold whole numbers as floats. Other floats keep every digit."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _without_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    """Without empty rows, columns that have neither name nor content, and spaces around names."""
    blank = cells.isna() | cells.isin([""])
    if not isinstance(cells.columns, pd.RangeIndex):
        cells = cells.rename(columns=str.strip)
    nameless = cells.columns == ""
    kept = cells.loc[~blank.all(axis=1).to_numpy(), ~(blank.all().to_numpy() & nameless)]
    return kept.reset_index(drop=True)
