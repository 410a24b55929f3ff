"""Gives the readers files past each stated limit, and prints what refusing them costs.

python -m benchmarks.limits
"""

import io
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import openpyxl
from PIL import Image

from benchmarks.processes import measure

REFUSE = """
import sys, time
from pathlib import Path
from hcn_jax.data.images import read_image as image
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import read_hierarchy as taxonomy
from hcn_jax.tables import read_table as table
try:
    globals()[sys.argv[1]](Path(sys.argv[2]))
    sys.exit("accepted")
except InputError as error:
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
    print(f"{time.process_time():4.1f} s {int(peak) >> 10:5} MB", error)
"""


def lines(line: Callable[[int], str], count: int, header: str = "") -> bytes:
    return (header + "\n".join(map(line, range(count)))).encode()


def picture(side: int) -> bytes:
    Image.new("1", (side, side)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def workbook(rows: bytes) -> bytes:
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        for name in source.namelist():
            book.writestr(name, source.read(name).replace(b"<sheetData>", b"<sheetData>" + rows))
    return file.getvalue()


ALIASES = lines(lambda n: f"{n + 1}: &n{n + 1} {{a: *n{n}, b: *n{n}}}", 17, "0: &n0 [x]\n")
# The file's name starts with its reader. A number is the size of a file of zeros.
FILES: dict[str, Callable[[], bytes | int]] = {
    "image-pixels.png": lambda: picture(13_100),
    "image-bytes.png": lambda: 2**30 + 1,
    "taxonomy-bytes.csv": lambda: 2**24 + 1,
    "taxonomy-nodes.csv": lambda: lines(lambda n: f"c{n},p{n % 50}", 240_000, "child,parent\n"),
    "taxonomy-nodes.nwk": lambda: b"(" + lines(lambda n: f"c{n},", 1_000_000) + b"x);",
    "taxonomy-rows.csv": lambda: b"a,b\n" * 4_000_000,
    "taxonomy-lines.txt": lambda: b"a\n" * 8_000_000,
    "taxonomy-depth.csv": lambda: lines(lambda n: f"n{n},n{n + 1}", 99_000, "child,parent\n"),
    "taxonomy-depth.json": lambda: b"[" * 16_000_000,
    "taxonomy-entries.json": lambda: b"[" + b"[]," * 5_000_000 + b"[]]",
    "taxonomy-entries.yaml": lambda: b"- a\n" * 4_000_000,
    "taxonomy-aliases.yaml": lambda: ALIASES + b"\nz: " + b"{a: " * 150 + b"*n17" + b"}" * 150,
    "taxonomy-pairs.nwk": lambda: (
        b"(" * 199 + lines(lambda n: f"c{n},", 99_000) + b"x" + lines(lambda n: f")p{n}", 199)
    ),
    "taxonomy-unpacked.xlsx": lambda: workbook(b"<row/>" * 12_000_000),
    "table-bytes.csv": lambda: 2**28 + 1,
    "table-cells.csv": lambda: b"a," * 130_000_000,
    "table-rows.csv": lambda: b"a,b\n" * 9_000_000,
    "table-corner.xlsx": lambda: workbook(b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
}


def main() -> None:
    for name, make in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, name)).open("wb") as file:
                file.truncate(content) if isinstance(content := make(), int) else file.write(content)
            print(measure(sys.executable, "-c", REFUSE, name.partition("-")[0], path)[0], end="", flush=True)


if __name__ == "__main__":
    main()
