import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax import tables
from hcn_jax.errors import InputError
from hcn_jax.tables import printable, read_table, without_formula_guard, write_csv


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na.jpg,"café, noir"\nb.jpg,猫',
        "\ufeffPath;Label\r\na.jpg;café, noir\r\n\r\nb.jpg;猫\r\n;\r\n",
        "label\tpath\t\rcafé, noir\ta.jpg\t\r猫\tb.jpg\t\r",
        'Survey, 2024\nby,me\n\n path , label \n a.jpg , "café, noir"\nb.jpg,猫',
        "sep=;\nid;path;label\n1;a.jpg;café, noir\n2;b.jpg;猫",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "labels.csv", known=("path", "label"))
    assert (table.column("path"), table.column("name", "label")) == (["a.jpg", "b.jpg"], ["café, noir", "猫"])


def test_a_workbook_with_a_cover_sheet_a_title_and_a_margin(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Survey"], [], [None, "path", "label"], [None, "a.jpg", 7], [], [None, "b.jpg"]):
        book.active.append(row)
    book.create_sheet("About", 0).append(["Exported on", "Monday"])
    book.save(tmp_path / "labels.XLSX")
    table = read_table(tmp_path / "labels.XLSX")
    assert (table.column("path"), table.column("label"), table.lines) == (["a.jpg", "b.jpg"], ["7", ""], [4, 6])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "path,label\ncafé,1".encode("cp1252"), "not UTF-8"),
        ("a.csv", b'path,label\na,"x\nb,y\n', "line 2: a quotation mark is not closed"),
        ("a.csv", b"path,kind\na,x", "needs a column named 'label'"),
        ("a.csv", b"label,Label\na,x", "several columns"),
        ("a.csv", b"path,label\n", "no rows"),
        ("a.csv", b"\n,\n", "is empty"),
        ("a.csv", b"," * 60 + b"\na" * 9, "more than 100 cells"),
        ("a.xlsx", b"path,label", "cannot be read as a workbook"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, monkeypatch, name, content, message):
    if name.endswith(".xlsx"):
        pytest.importorskip("openpyxl")
    monkeypatch.setattr(tables, "MAX_CELLS", 100)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name).column("label")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-x", "'plain", "a,\nb", ""]
    write_csv(tmp_path / "out.csv", ["name", "score"], [(cell, -0.5) for cell in cells])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        names, scores = zip(*list(csv.reader(file))[1:])
    assert names[:3] == ("'=1+1", "' @SUM(A1)", "'-x")
    assert (list(map(without_formula_guard, names)), set(scores)) == (cells, {"-0.5"})


@given(st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp", "Lo"])))
def test_printable_text_is_one_plain_line(text):
    assert printable(text).isprintable()
