"""Reads a taxonomy from a file in any of the supported formats."""

import re
from collections.abc import Collection
from pathlib import Path

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.build import check_limit, from_lineages
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.hierarchy.nested import from_nested, parse_json, parse_yaml
from hcn_jax.hierarchy.newick import newick_lineages
from hcn_jax.hierarchy.outline import content_lines, indent_of, outline_lineages, spelled_lineages
from hcn_jax.hierarchy.ranks import familiar_rank
from hcn_jax.hierarchy.tabular import from_rows
from hcn_jax.tables import TABLE_SUFFIXES, name_key, read_rows, read_text

MAX_HIERARCHY_BYTES = 16 * 2**20
MAX_HIERARCHY_ROWS = 250_000

_NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".nw", ".nh", ".nhx")


def read_hierarchy(path: Path | str, classes: Collection[str] = ()) -> Hierarchy:
    """Reads a table, an outline, JSON, YAML or Newick.

    Args:
        path: The file. Its extension tells the format, or else its content does.
        classes: The dataset's class names, if known. They settle which column of a table holds the classes.
    """
    path = Path(path)
    try:
        return _read(path, classes)
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None


def _read(path: Path, classes: Collection[str]) -> Hierarchy:
    suffix = path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        rows = read_rows(path, MAX_HIERARCHY_BYTES, MAX_HIERARCHY_ROWS)
        if len(rows[0].cells) > 1:
            return from_rows(path, rows, classes)
        rows = rows[1:] if familiar_rank(name_key(rows[0].cells[0])) else rows
        return _from_lines("\n".join(row.cells[0] for row in rows), suffix)

    text = read_text(path, MAX_HIERARCHY_BYTES)
    if suffix in _NEWICK_SUFFIXES or re.match(r"\s*+(\[&[^\]]*+\]\s*+)?\(", text):
        return from_lineages(newick_lineages(text))
    if suffix in (".yaml", ".yml"):
        return from_nested(path, parse_yaml(text), classes)
    if suffix == ".json" or text.lstrip().startswith(("{", "[")):
        return from_nested(path, parse_json(text), classes)
    sample = [line for _, line in content_lines(text[:100_000])]
    if 2 * sum(not indent_of(line) and bool(re.search("[\t;,]", line)) for line in sample) > len(sample):
        return from_rows(path, read_rows(path, MAX_HIERARCHY_BYTES, MAX_HIERARCHY_ROWS), classes)
    return _from_lines(text, suffix)


def _from_lines(text: str, suffix: str) -> Hierarchy:
    check_limit(text.count("\n"), MAX_HIERARCHY_ROWS, "lines")
    sample = [line for _, line in content_lines(text[:100_000])]
    for separator in ("->", ">", "/", "\\"):
        if 2 * sum(not indent_of(line) and separator in line for line in sample) > len(sample):
            return from_lineages(spelled_lineages(text, separator))
    return from_lineages(outline_lineages(text, markdown=suffix in (".md", ".markdown")))
