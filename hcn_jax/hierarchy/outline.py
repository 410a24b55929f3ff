"""Taxonomies in plain text: an indented outline, or a whole lineage on each line."""

import re
from collections.abc import Iterator

from hcn_jax.errors import InputError
from hcn_jax.tables import tidy

# Spaces, the lines that `tree` draws, and list bullets.
_INDENT = re.compile(r"(?:[\s│├└─┬]|\|(?=[\s-])|[|`+]--+)*+(?:[-*+•]++\s+|--+)?")
_HEADING = re.compile(r"(#{1,6}) ")


def content_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are not blank."""
    lines = enumerate(text.replace("\0", "").split("\n"), 1)
    return [(number, line.rstrip()) for number, line in lines if line.strip()]


def indent_of(line: str) -> str:
    return match[0] if (match := _INDENT.match(line)) else ""


def outline_lineages(text: str, markdown: bool = False) -> Iterator[list[str]]:
    r"""The lineage of each line. "# " starts a comment, or in Markdown a heading, which ranks above any list.

    >>> list(outline_lineages("cat\n  - lion\n  - tiger"))
    [['cat'], ['cat', 'lion'], ['cat', 'tiger']]
    """
    widths: list[int] = []
    lineage: list[str] = []
    for number, line in content_lines(text):
        if markdown:
            line = re.sub(r"^(\s*+)\d++[.)] ", r"\1- ", line)
        indent = indent_of(line)
        width = len(indent.expandtabs(4))
        if heading := _HEADING.match(line.lstrip()):
            if not markdown:
                continue
            indent, width = line[: line.index("#")] + heading[0], len(heading[1]) - 7
        name = tidy(line[len(indent) :].rstrip(":/"))
        if not name:
            continue
        if widths and 0 <= widths[0] < width < widths[-1] and width not in widths:
            raise InputError(f"Line {number} ({name[:60]!r}) lines up with no line above it. Correct its indentation.")
        while widths and widths[-1] >= width:
            del widths[-1], lineage[-1]
        widths.append(width)
        lineage.append(name)
        yield list(lineage)


def spelled_lineages(text: str, separator: str) -> Iterator[list[str]]:
    """Reads lines such as "animal > cat > lion"."""
    for _, line in content_lines(text):
        if not _HEADING.match(line):
            yield [name for name in map(tidy, line.split(separator)) if name]
