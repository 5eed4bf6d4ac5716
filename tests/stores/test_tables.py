import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import read_table
from support.files import parquet

COLUMNS = {"path": ["file name"], "subject": ["patient"], "note": []}


def read(folder, data):
    (folder / "table").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_table(Location.of(folder / "table"), COLUMNS, ["path"])


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ("path,subject\né.png,007\nb c.png,\n", [2, 3]),
        ("\ufeff File_Name ;PATIENT;;\r\né.png;007;;\r\n;;;\r\nb c.png\r\n", [2, 4]),
        ("sep=;\npath;subject\né.png;007\nb c.png;", [2, 3]),
        ("Training set, by path\n\nsubject\tx\tpath\n007\t1,5\té.png\n\t\t b c.png \n\n\n", [4, 5]),
        ('"path", "subject"\r"é.png", "007"\rpath,subject\r"b c.png",""', [2, 4]),
        (parquet({"Patient": ["007", None], "Path": ["é.png", "b c.png"]}), [1, 2]),
    ],
)
def test_tables_as_they_are_saved(tmp_path, data, rows):
    table = read(tmp_path, data)
    assert table.columns == ["path", "subject", "note", "row"]
    assert table.rows() == [("é.png", "007", None, rows[0]), ("b c.png", None, None, rows[1])]


def test_one_column_and_no_rows(tmp_path):
    assert read(tmp_path, "path\na;b.png\n")["path"].to_list() == ["a;b.png"]
    assert read(tmp_path, "path,subject\n").shape == (0, 4)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no column is named 'path'"),
        ("subject\n1\n", "no column is named 'path'"),
        ("path,Path\na,b\n", "two columns are named 'path'"),
        ("path,subject\na,b.png,1\n", "row 2 has more cells"),
        ('path,subject\na,1\n"b,2\nc,3\n', "row 3 has a stray or unclosed quote"),
        ("path\né\n".encode("cp1252"), "not UTF-8"),
        ("path\na\n".encode("utf-16"), "not UTF-8"),
        (b"PAR1 cut", "Parquet"),
    ],
)
def test_bad_tables_get_one_clear_line(tmp_path, data, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, data)
    assert "\n" not in str(caught.value)


CELL = st.text('ab0,;\t|"\n é=', min_size=1, max_size=8).map(lambda text: f"x{text}x")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(rows=st.lists(st.tuples(CELL, CELL), max_size=5), delimiter=st.sampled_from(",;\t"))
def test_any_text_survives(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("path", "subject"), *rows])
    assert read(tmp_path_factory.getbasetemp(), text.getvalue()).select("path", "subject").rows() == rows
