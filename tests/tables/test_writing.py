import csv
import errno
import os
import stat

import numpy as np
import pandas as pd
import pytest

from veilshap.errors import InputError
from veilshap.files import check_writable, replacing, write_atomically
from veilshap.tables import find_column, read_table, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "a\r=1", "-1+1"]


@pytest.mark.parametrize("separator", ",;\t")
def test_names_and_labels_never_become_formulas(separator, tmp_path):
    table = pd.DataFrame(dict.fromkeys(FORMULAS, FORMULAS))
    write_table(table.astype({"+A1": "category"}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.reader(file, delimiter=separator))
    assert not [cell for row in rows for cell in row if cell.strip()[:1] in tuple("=+-@")]
    if separator == ",":
        assert np.shape(rows) == (len(FORMULAS) + 1, len(FORMULAS))


def test_numbers_stay_numbers_and_names_are_found_again(tmp_path):
    values = [-0.1 - 0.2, 1e-300, np.nan]
    table = pd.DataFrame({"-delta": values, "label": pd.Series([-1, "-2.5", 3], dtype=object)})
    write_table(table, tmp_path / "out.csv")
    again = read_table(tmp_path / "out.csv")
    np.testing.assert_array_equal(again[find_column(again, "-delta", "out.csv")], values)
    assert again["label"].tolist() == [-1, -2.5, 3]


def test_repeated_column_names_are_all_written(tmp_path):
    write_table(pd.DataFrame([["a", 2]], columns=["prediction"] * 2), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "prediction,prediction\na,2\n"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_a_failed_write_leaves_the_earlier_result(failure, raised, tmp_path):
    def write_half(path):
        with replacing(path) as draft:
            draft.write_text("half")
            raise failure

    write_atomically(tmp_path / "out.csv", "earlier")
    with pytest.raises(raised):
        write_half(tmp_path / "out.csv")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "earlier"}


def test_permissions(tmp_path):
    path = tmp_path / "out"
    path.touch()
    path.chmod(0o640)
    write_atomically(path, b"result")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    with replacing(path, private=True) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", "result")
    assert (tmp_path / "real").read_text() == "result"


def test_unwritable_outputs_are_found_without_changing_anything(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    causes = {"absent/out": "no folder", ".": "a folder", "pipe": "ordinary", "x" * 300: "too long"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"cannot write .*{cause}"):
            check_writable(tmp_path / name)
    check_writable(tmp_path / "out.csv")
    assert os.listdir(tmp_path) == ["pipe"]
