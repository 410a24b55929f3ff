"""Taxonomies in tables: a child and its parent in each row, or a column for each rank."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.build import MAX_DEPTH, check_limit, from_lineages, from_links
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.hierarchy.ranks import LINNAEAN, familiar_rank, find_ranks, rank_lineages
from hcn_jax.tables import Row, Table, as_table, name_key

logger = logging.getLogger(__name__)

_PARENT = ("parent", "parent name", "parent id", "parentid", "parent class", "parents", "hypernym", "broader", "is a")
_CHILD = ("child", "child name", "name", "class", "class name", "label", "node", "taxon", "category", "hyponym")
_ID = ("id", "child id", "node id", "taxon id", "class id", "category id", "code")
_BLANK = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "~"}


def from_rows(path: Path, rows: list[Row], classes: Collection[str] = ()) -> Hierarchy:
    """Reads either kind of table, with or without a header. `classes` are the dataset's, if they are known."""
    check_limit(len(rows[0].cells), MAX_DEPTH, "columns")
    table = as_table(path, rows, known=(*_PARENT, *_CHILD, *_ID, *LINNAEAN))
    if table.find(*_PARENT) is not None:
        return from_links(_named_links(table))

    keys = set(map(name_key, classes))
    header, body = _header_and_body(table, rows, keys)
    columns = [[_unless_blank(cell) for cell in column] for column in zip(*body)]
    if len(columns) == 2 and not all(map(familiar_rank, header or [""])):
        pairs = [(name_key(left), name_key(right)) for left, right in zip(*columns) if left and right and left != right]
        if {left for left, _ in pairs} & {right for _, right in pairs}:
            return from_links(oriented(list(zip(*columns)), keys))
    ranks = find_ranks(header, columns, keys)
    if header:
        logger.info("Ranks, from the top: %s.", ", ".join(repr(table.header[rank]) for rank in ranks))
        if unused := [repr(name) for at, name in enumerate(table.header) if at not in ranks]:
            logger.info("Columns that are not ranks: %s.", ", ".join(unused))
    return from_lineages(rank_lineages([columns[rank] for rank in ranks]))


def oriented(pairs: list[tuple[str, str]], class_keys: Collection[str]) -> list[tuple[str, str]]:
    """Unlabelled pairs as (child, parent): the children are the side with the classes, or else with more names."""

    def weight(side: int) -> tuple[int, int]:
        keys = {name_key(pair[side]) for pair in pairs} - {""}
        return len(keys.intersection(class_keys)), len(keys)

    ordered = pairs if weight(0) >= weight(1) else [(second, first) for first, second in pairs]
    return [(child, parent) if child else (parent, "") for child, parent in ordered if child or parent]


def _unless_blank(cell: str) -> str:
    return "" if cell.lower() in _BLANK else cell


def _named_links(table: Table) -> Iterator[tuple[str, str]]:
    if (several := table.find("parents")) is not None:
        split = [
            (line, [*row[:several], parent.strip(), *row[several + 1 :]])
            for line, row in zip(table.lines, table.rows)
            for parent in re.split("[,;|]", row[several])
        ]
        table = replace(table, lines=[line for line, _ in split], rows=[row for _, row in split])
    parents = list(map(_unless_blank, table.column(*_PARENT)))
    if table.find(*_CHILD, *_ID) is None and len(table.header) == 2:
        children = [row[table.find(*_PARENT) == 0] for row in table.rows]
    else:
        children = table.column(*_CHILD, *_ID)
    ids = table.column(*_ID) if table.find(*_ID) is not None else children
    by_id = len(set(parents) & set(ids)) > len(set(parents) & set(children))
    if by_id:
        own = dict(zip(ids, children))
        uses = Counter(map(name_key, own.values()))
        children = [
            f"{own.get(parent, code)}/{child}" if child and uses[name_key(child)] > 1 else child
            for code, child, parent in zip(ids, children, parents)
        ]
    names = dict(zip(ids, children))
    for line, child, parent in zip(table.lines, children, parents):
        if not child:
            raise InputError(f"{table.path}, line {line}: the child's name is missing. Fill it in or delete the row.")
        if by_id and parent not in names and parent not in ("", "0", "-1"):
            raise InputError(f"{table.path}, line {line}: no row has the id {parent!r}. Add that parent.")
        yield child, names.get(parent, "") if by_id else parent


def _header_and_body(table: Table, rows: list[Row], class_keys: set[str]) -> tuple[list[str], list[list[str]]]:
    """The would-be header is data if its cells are names that occur again."""
    header = list(map(name_key, table.header))
    filled = [key for key in header if key]
    below = {name_key(cell) for cell in {cell for row in table.rows for cell in row} if cell}
    familiar = 2 * sum(bool(familiar_rank(key)) for key in filled) > len(filled)
    if familiar or (
        len(filled) > 1 and any(row.cells[0] for row in rows[1:]) and not (below | class_keys).intersection(filled)
    ):
        return header, [row for row in table.rows if row != table.header]
    start = len(rows) - len(table.rows) - 1
    # Shorter rows above it are a title, unless they share a name with the rest or start an outline.
    outline = not any(row.cells[0] for row in rows[start : start + 2])
    above = [row.cells for row in rows[:start] if outline or below.union(filled) & set(map(name_key, row.cells))]
    return [], [*above, table.header, *table.rows]
