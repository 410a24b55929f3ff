"""Tables with a column for each rank: which columns are ranks, and in what order."""

import functools
import itertools
import re
from collections.abc import Iterator

from hcn_jax.errors import InputError
from hcn_jax.tables import name_key

LINNAEAN = [
    prefix + rank
    for rank in ("domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus", "species")
    for prefix in ("super", "", "sub", "infra")
]
_LOWEST = ["breed", "variety", "fine", "leaf", "label", "folder"]
_PLAIN = ["root", "supercategory", "superclass", "coarse", "group", "subgroup", "category", "subcategory", "class"]
# Headers that tell their own order, from the top down.
_SCHEMES = (
    LINNAEAN + _LOWEST,
    [*_PLAIN, "subclass", "species", *_LOWEST],
    [*(f"level {number}" for number in range(100)), "class", *_LOWEST],
)
_NOT_A_RANK = re.compile(
    r"(.* )?(id|index|no|number|count|notes?|comments?|remarks?|description|url|link|source|date"
    r"|path|file|filename|image|split|site|camera)|#|unnamed.*|"
)
_NUMBER = re.compile(r"[-\d.,:/ ]*")

Column = list[str]


def familiar_rank(key: str) -> str | None:
    """The usual name of the rank that a header names, if it is one.

    >>> familiar_rank("sub-family name"), familiar_rank("l2"), familiar_rank("notes")
    ('subfamily', 'level 2', None)
    """
    key = re.sub(r"^(?:level|rank|tier|l) ?(?=\d)", "level ", re.sub(r"(?<=sub|per)[ -]| (name|label)$", "", key))
    return key if any(key in scheme for scheme in _SCHEMES) else None


def find_ranks(header: list[str], columns: list[Column], class_keys: set[str]) -> list[int]:
    """The columns that are ranks, from the top down. `header` holds name keys, and may be empty."""
    cells = _Cells(columns)
    filled = [at for at, column in enumerate(columns) if any(column)]
    hits = {at: len(class_keys.intersection(cells.keys[at])) for at in filled}
    ranks = _rank_columns(header, cells, filled) if header else filled
    if not ranks:
        raise InputError("No column of the table holds class names. Give it a column for each rank.")
    ranks = _ordered_by_header(header, cells, ranks) or _ordered_by_cells(header, cells, ranks, hits)

    # The dataset may use another name for the lowest rank: a common name, a code.
    synonym = max(hits, key=hits.__getitem__)
    if synonym not in ranks and hits[synonym] > sum(hits[at] for at in ranks):
        return [*(ranks[:-1] if cells.decides(ranks[-1], synonym) else ranks), synonym]
    return ranks


def rank_lineages(ranks: list[Column]) -> Iterator[list[str]]:
    """Skips ranks that a row leaves blank. In a sheet that names each group only once, they are as in the row above."""
    ditto = _names_each_once(ranks[0])
    previous: tuple[str, ...] = ()
    for cells in zip(*ranks):
        if any(cells):
            indent = next(at for at, cell in enumerate(cells) if cell) if ditto and previous else 0
            previous = previous[:indent] + cells[indent:]
            yield [cell for cell in previous if cell]


class _Cells:
    def __init__(self, columns: list[Column]) -> None:
        key_of = functools.cache(name_key)
        self.keys = [list(map(key_of, column)) for column in columns]
        self.variety = [len(set(keys) - {""}) for keys in self.keys]

    def decides(self, lower: int, upper: int) -> bool:
        """Whether each name in one column always has the same name in the other."""
        pairs = {pair for pair in zip(self.keys[lower], self.keys[upper]) if all(pair)}
        return len(pairs) == len(dict(pairs))

    def is_above(self, first: int, second: int) -> int:
        """1 if the cells show the first column to be the higher rank, -1 if the lower, 0 if they do not tell."""
        return self.decides(second, first) - self.decides(first, second)


def _rank_columns(header: list[str], cells: _Cells, filled: list[int]) -> list[int]:
    """Leaves out notes and numbers, and beside familiar ranks any column that does not nest with them."""
    columns = [at for at in filled if f"{header[at]} name" not in header and not _NOT_A_RANK.fullmatch(header[at])]
    familiar = [at for at in columns if familiar_rank(header[at])]
    others = [at for at in columns if at not in familiar and not all(map(_NUMBER.fullmatch, cells.keys[at]))]
    if len(familiar) > 1:
        others = [at for at in others if cells.variety[at] > 1 and all(cells.is_above(at, rank) for rank in familiar)]
    return sorted(familiar + others) or columns


def _ordered_by_header(header: list[str], cells: _Cells, ranks: list[int]) -> list[int]:
    names = {at: header and familiar_rank(header[at]) for at in ranks}
    most_varied = max(cells.variety[at] for at in ranks)
    for at in ranks:
        # "class" is either the rank above "order", or what a classifier predicts.
        if names[at] == "class" and {"order", "family", "genus"} & {*header} and "species" not in header:
            names[at] = "label" if cells.variety[at] == most_varied else "class"
    for scheme in _SCHEMES:
        positions = {at: scheme.index(name) for at, name in names.items() if name in scheme}
        if len(set(positions.values())) == len(ranks):
            return sorted(ranks, key=positions.__getitem__)
    return []


def _ordered_by_cells(header: list[str], cells: _Cells, ranks: list[int], hits: dict[int, int]) -> list[int]:
    first, last = ranks[0], ranks[-1]
    if _names_each_once(cells.keys[first]) and "" in cells.keys[first] and cells.variety[first] <= cells.variety[last]:
        return ranks
    starts_with_child = familiar_rank(header[first]) in ("class", "species", *_LOWEST) if header else len(ranks) == 2
    downward = (
        sum(itertools.starmap(cells.is_above, itertools.pairwise(ranks)))
        or hits[last] - hits[first]
        or cells.keys[last].count("") - cells.keys[first].count("")
        or -starts_with_child
    )
    ranks = ranks if downward >= 0 else ranks[::-1]
    return sorted(ranks, key=functools.cmp_to_key(cells.is_above), reverse=True)


def _names_each_once(column: Column) -> bool:
    names = [name for name in column if name]
    return len(names) == len(set(names))
