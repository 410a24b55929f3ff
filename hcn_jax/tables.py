"""Text and tables as people save them, and users' text made safe to show."""

import csv
import io
import itertools
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hcn_jax.errors import InputError
from hcn_jax.files import replacing

MAX_TABLE_BYTES = 256 * 2**20
MAX_ROWS = 2_000_000
MAX_CELLS = 20_000_000
_WORKBOOKS, _UNREADABLE = (".xlsx", ".xlsm"), (".xls", ".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *_WORKBOOKS, *_UNREADABLE)  # `read_rows` says how to convert the last.

_SEPARATORS = "\t;,|"  # A tie goes to the one that is least likely inside a name.
_HEADER_WITHIN = 50
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def tidy(text: str) -> str:
    """The text without padding, with single spaces and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def name_key(name: str) -> str:
    """Equal for the ways that people spell one name.

    >>> name_key(" Red_Fox") == name_key("red  fox")
    True
    """
    return tidy(unicodedata.normalize("NFKC", name).casefold().replace("_", " ")).rstrip(". ") or name


def printable(text: str) -> str:
    r"""One line for a terminal: control characters and direction overrides are spelled out.

    >>> print(printable("猫\x1b[2J\n"))
    猫\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def first_few(items: Sequence[str], count: int = 8) -> str:
    """The start of a list, for a message."""
    return ", ".join(items[:count]) + ", ..." * (len(items) > count)


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """A UTF-8 file's text, without a byte-order mark or Markdown's code fences, and with Unix line ends."""
    _check_size(path, max_bytes)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8 or xlsx).") from None
    return re.sub(r"(?m)^```.*", "", text) if "```" in text else text


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A header and the rows below it, all of one width.

    Attributes:
        lines: Where each row is in the file, for messages.
    """

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def find(self, *names: str) -> int | None:
        """The position of the column with the first of these names that any column has, in any spelling."""
        keys = list(map(name_key, self.header))
        for key in map(name_key, names):
            if keys.count(key) > 1:
                raise InputError(f"{self.path} has several columns named {key!r}. Rename all but one.")
            if key in keys:
                return keys.index(key)
        return None

    def column(self, *names: str) -> list[str]:
        """The cells of the column that `find` finds, which must exist."""
        position = self.find(*names)
        if position is None:
            found = first_few(list(map(repr, self.header)))
            raise InputError(f"{self.path} needs a column named {names[0]!r}. Its header has {found}.")
        return [row[position] for row in self.rows]


def read_table(path: Path, known: Collection[str] = (), max_bytes: int = MAX_TABLE_BYTES) -> Table:
    """Reads a table with a header, skipping any title above it. `known` are column names that may occur in it."""
    return as_table(path, read_rows(path, max_bytes), known)


def as_table(path: Path, rows: list[Row], known: Collection[str] = ()) -> Table:
    """Finds the header: the first row with two `known` names, else the first that is as full as those below."""
    keys = set(map(name_key, known))
    top = [row.cells for row in rows[:_HEADER_WITHIN]]
    named = (at for at, cells in enumerate(top) if len(keys.intersection(map(name_key, cells))) > 1)
    # A column of row names often has no name of its own.
    filled = [sum(map(bool, cells)) + (len(cells) > 2 and not cells[0]) for cells in top]
    start = next(named, filled.index(max(filled)))
    body = rows[start + 1 :]
    if not body:
        raise InputError(f"{path} has no rows below its header.")
    return Table(path, rows[start].cells, [row.cells for row in body], [row.line for row in body])


def read_rows(path: Path, max_bytes: int = MAX_TABLE_BYTES, max_rows: int = MAX_ROWS) -> list[Row]:
    """Every row of a csv or tsv file, or of a workbook's first table, without empty rows and empty columns.

    Cells are stripped of padding, and all rows have the same width.
    """
    if path.suffix.lower() in _UNREADABLE:
        raise InputError(f"{path} is in a format that cannot be read. Save it as xlsx or CSV UTF-8.")
    is_workbook = path.suffix.lower() in _WORKBOOKS
    source = _sheet_rows(path, max_bytes) if is_workbook else _text_rows(path, read_text(path, max_bytes))
    rows: list[Row] = []
    used, width = set[int](), 1
    for count, (line, cells) in enumerate(source, 1):
        width = max(width, len(cells))
        _check_cells(path, count * width)
        cells = [cell.replace("\0", "").strip() for cell in cells]
        if any(cells):
            if len(rows) == max_rows:
                raise InputError(f"{path} has more than {max_rows:,} rows, the limit for this kind of file.")
            rows.append(Row(line, cells))
            used.update(at for at, cell in enumerate(cells) if cell)
    if not rows:
        raise InputError(f"{path} is empty.")
    columns = sorted(used)
    return [Row(line, [cells[at] if at < len(cells) else "" for at in columns]) for line, cells in rows]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes a table for a spreadsheet. Text that it would run as a formula gets a leading apostrophe."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_inert, row) for row in itertools.chain([header], rows))


def without_formula_guard(cell: str) -> str:
    """Undoes the apostrophe that `write_csv` adds."""
    return cell[1:] if _inert(cell[1:]) == cell != cell[1:] else cell


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _check_size(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than {max_bytes >> 20} MB, the limit for this kind of file.")


def _check_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{path} has more than {MAX_CELLS:,} cells, which is the limit.")


def _text_rows(path: Path, text: str) -> Iterator[Row]:
    def rows_split_by(separator: str) -> int:
        sample = csv.reader(io.StringIO(text[:100_000]), delimiter=separator, skipinitialspace=True)
        return sum(len(cells) > 1 for cells in sample)

    separator = max(_SEPARATORS, key=rows_split_by)
    _check_cells(path, text.count(separator) + text.count("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line, unpaired_quote = 1, text.count('"') % 2
    try:
        for cells in reader:
            # A quote that is never closed takes the rest of the file into one cell.
            if unpaired_quote and cells and "\n" in cells[-1]:
                raise csv.Error("a quotation mark is not closed")
            if not (cells and cells[0].startswith("sep=")):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Correct it, or export the table again.") from None


def _sheet_rows(path: Path, max_bytes: int) -> Iterator[Row]:
    import openpyxl

    _check_size(path, max_bytes)
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > 4 * max_bytes:
                raise ValueError(f"it unpacks to more than {4 * max_bytes >> 20} MB")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            sheet = max((sheet for sheet in sheets if sheet.sheet_state == "visible"), key=_likeness_to_a_table)
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Row(line, ["" if value is None else str(value) for value in values])
    except Exception as error:  # A damaged workbook fails in openpyxl with errors of any type.
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from error


def _likeness_to_a_table(sheet: Any) -> int:
    """Equal and highest for any sheet with a few rows of several cells, so that only a cover sheet is passed over."""
    sheet.reset_dimensions()  # Some programs write a wrong size.
    filled = [len(values) - values.count(None) for values in sheet.iter_rows(max_row=_HEADER_WITHIN, values_only=True)]
    return _HEADER_WITHIN + 1 if sum(count > 1 for count in filled) > 2 else sum(map(bool, filled))
