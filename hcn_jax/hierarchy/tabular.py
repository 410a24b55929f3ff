"""Taxonomies in tables: a child and its parent in each row, or a column for each rank."""

import functools
import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.build import MAX_DEPTH, check_limit, from_lineages, from_links
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.tables import Row, Table, as_table, name_key

logger = logging.getLogger(__name__)

_PARENT = ("parent", "parent name", "parent id", "parentid", "parents", "parent class", "hypernym", "broader", "is a")
_CHILD = ("child", "child name", "name", "class", "class name", "label", "node", "taxon", "category", "hyponym")
_ID = ("id", "child id", "node id", "taxon id", "class id", "category id", "code")
_LINNAEAN = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus", "species")
    for prefix in ("super", "", "sub", "infra")
]
_RANK = re.compile(
    rf"({'|'.join(_LINNAEAN)}|(super|sub)?[ -]?(category|group|type|class)|coarse|fine|breed|variety|root|leaf|label"
    r"|folder|(level|rank|tier|l) ?\d+)( name| label)?"
)
_NOT_A_RANK = re.compile(
    r"(.* )?(id|index|no|number|count|notes?|comments?|remarks?|description|url|link|source|date"
    r"|path|file|filename|image|split|site|camera)|#|unnamed.*|"
)
_BLANK = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "~"}

Column = list[str]


def from_rows(path: Path, rows: list[Row], classes: Collection[str] = ()) -> Hierarchy:
    """Reads either kind of table, with or without a header. `classes` are the dataset's, if they are known."""
    check_limit(len(rows[0].cells), MAX_DEPTH, "columns")
    table = as_table(path, rows, known=(*_PARENT, *_CHILD, *_ID, *_LINNAEAN))
    if table.find(*_PARENT) is not None:
        return from_links(_named_links(table))

    keys = set(map(name_key, classes))
    header, body = _header_and_body(table, rows, keys)
    columns = [[_unless_blank(cell) for cell in column] for column in zip(*body)]
    if len(columns) == 2 and not all(map(_RANK.fullmatch, header or [""])):
        pairs = [(name_key(first), name_key(second)) for first, second in zip(*columns)]
        chained = {first for first, second in pairs if first != second} & {b for a, b in pairs if a != b} - {""}
        if chained:
            return from_links(oriented(list(zip(*columns)), keys))
    ranks = _ranks(header, columns, keys)
    if header:
        logger.info("Ranks, from the top: %s.", ", ".join(repr(table.header[rank]) for rank in ranks))
        if unused := [repr(name) for at, name in enumerate(table.header) if at not in ranks]:
            logger.info("Columns that are not ranks: %s.", ", ".join(unused))
    return from_lineages(_lineages([columns[rank] for rank in ranks]))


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
    familiar = 2 * sum(bool(_RANK.fullmatch(key)) for key in filled) > len(filled)
    if familiar or (len(filled) > 1 and not (below | class_keys).intersection(filled)):
        return header, [row for row in table.rows if row != table.header]
    start = len(rows) - len(table.rows) - 1
    above = [row.cells for row in rows[:start] if below.union(filled).intersection(map(name_key, row.cells))]
    return [], [*above, table.header, *table.rows]


def _ranks(header: list[str], columns: list[Column], class_keys: set[str]) -> list[int]:
    """The columns that are ranks, from the top down, whatever their order in the file."""
    key_of = functools.cache(name_key)
    keyed = [list(map(key_of, column)) for column in columns]

    @functools.cache
    def decides(lower: int, upper: int) -> bool:
        pairs = {pair for pair in zip(keyed[lower], keyed[upper]) if all(pair)}
        return len(pairs) == len(dict(pairs))

    def is_above(a: int, b: int) -> int:
        """1 if the cells show a above b, -1 if below, 0 if they do not tell."""
        return decides(b, a) - decides(a, b)

    def nests(column: int, among: list[int]) -> bool:
        return len(set(keyed[column])) > 1 and all(is_above(column, rank) for rank in among)

    ranks = [at for at, column in enumerate(columns) if any(column)]
    hits = {at: len(class_keys.intersection(keyed[at])) for at in ranks}
    if header:
        numbered = {at for at in ranks if f"{header[at]} name" in header}
        ranks = [at for at in ranks if at not in numbered and not _NOT_A_RANK.fullmatch(header[at])]
        familiar = [at for at in ranks if _RANK.fullmatch(header[at])]
        if len(familiar) > 1:
            ranks = [at for at in ranks if at in familiar or nests(at, familiar)]
    if not ranks:
        raise InputError("No column of the table holds class names. Give it a column for each rank.")

    lead = sum(is_above(a, b) for a, b in itertools.pairwise(ranks))
    lead = lead or sum(map(bool, columns[ranks[0]])) - sum(map(bool, columns[ranks[-1]]))
    lead = lead or hits[ranks[-1]] - hits[ranks[0]] or _direction_of_names(header, ranks)
    ranks = ranks if lead >= 0 else ranks[::-1]
    if header and all(header[at] in _LINNAEAN and header[at] != "class" for at in ranks):
        ranks.sort(key=lambda at: _LINNAEAN.index(header[at]))
    else:
        ranks.sort(key=functools.cmp_to_key(lambda a, b: is_above(b, a)))

    # The dataset may use another name for the lowest rank: a common name, a code.
    synonym = max(hits, key=hits.__getitem__)
    if synonym not in ranks and hits[synonym] > sum(hits[at] for at in ranks):
        ranks = [*(ranks[:-1] if decides(ranks[-1], synonym) else ranks), synonym]
    return ranks


def _direction_of_names(header: list[str], ranks: list[int]) -> int:
    """Where the cells cannot tell, a first column called "class", or two bare columns, start with the child."""
    if not header:
        return -1 if len(ranks) == 2 else 1
    return -1 if header[ranks[0]] in (*_CHILD, "fine", "leaf", "species", "folder") else 1


def _lineages(ranks: list[Column]) -> Iterator[list[str]]:
    """Skips ranks that a row leaves blank. In a sheet that names each group only once, they are as in the row above."""
    top = [cell for cell in ranks[0] if cell]
    ditto = len(top) == len(set(top))
    previous: tuple[str, ...] = ()
    for cells in zip(*ranks):
        if any(cells):
            indent = next(at for at, cell in enumerate(cells) if cell) if ditto and previous else 0
            previous = previous[:indent] + cells[indent:]
            yield [cell for cell in previous if cell]
