"""Taxonomies in Newick, the format of phylogenetic trees: "((lion,tiger)cat,wolf)carnivore;"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.build import MAX_DEPTH, MAX_NAME_LENGTH, MAX_NODES, check_limit
from hcn_jax.tables import tidy

_TOKEN = re.compile(
    r"""\s+ | \[[^\]]*+\] | :\s*[-+.\deE]*  # space, a comment, a branch length
    | (?P<mark>[(),;]) | '(?P<quoted>(?:[^']|'')*+)' | "(?P<double>[^"]*+)"
    | (?P<bare>[^(),;:\['"][^(),;:\[]*) | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_SUPPORT = re.compile(r"[\d./]*")


@dataclass
class _Clade:
    name: str = ""
    children: list["_Clade"] = field(default_factory=list)
    first_leaf: str = ""


def newick_lineages(text: str) -> Iterator[list[str]]:
    """The lineage of each leaf. A clade with no name, or only a support value, is named after two of its leaves.

    >>> next(newick_lineages("((lion:0.1,tiger:0.2)95,wolf)carnivore;"))
    ['carnivore', 'lion + tiger clade', 'lion']
    """

    def descend(clade: _Clade, above: list[str]) -> Iterator[list[str]]:
        lineage = [*above, clade.name] if clade.name else above
        if not clade.children:
            yield lineage
        for child in clade.children:
            yield from descend(child, lineage)

    return descend(_parse(text), [])


def _parse(text: str) -> _Clade:
    opened: list[_Clade] = []
    clade, count, ended = _Clade(), 0, False
    for token in _TOKEN.finditer(text):
        kind, mark = token.lastgroup, token["mark"]
        if kind is None:
            continue
        if ended:
            raise _unexpected(token, "The file may hold only one tree")
        if mark == "(" and not clade.name and not clade.children:
            opened.append(clade)
            check_limit(len(opened), MAX_DEPTH, "levels")
            clade = _Clade()
        elif mark in (",", ")") and opened:
            check_limit(count := count + 1, MAX_NODES, "nodes")
            opened[-1].children.append(_named(clade, token))
            clade = _Clade() if mark == "," else opened.pop()
        elif mark == ";" and not opened:
            ended = True
        elif kind in ("quoted", "double", "bare") and not clade.name:
            clade.name = tidy(token[kind].replace("''", "'"))
            check_limit(len(clade.name), MAX_NAME_LENGTH, "characters in a name")
        else:
            raise _unexpected(token, "Check the brackets, commas and quotation marks before it")
    if opened:
        raise InputError(f"The Newick tree ends with {len(opened)} bracket(s) open. Is the file complete?")
    if _SUPPORT.fullmatch(clade.name):
        clade.name = ""
    return clade


def _named(clade: _Clade, end: re.Match[str]) -> _Clade:
    if not clade.children and not clade.name:
        raise _unexpected(end, "Every leaf needs a name")
    if clade.children and _SUPPORT.fullmatch(clade.name):
        first, *others = (child.first_leaf for child in clade.children)
        clade.name = f"{first} + {others[0]} clade" if others else ""
    clade.first_leaf = clade.children[0].first_leaf if clade.children else clade.name
    return clade


def _unexpected(token: re.Match[str], advice: str) -> InputError:
    return InputError(f"The Newick tree has an unexpected {token[0][:40]!r} at character {token.end()}. {advice}.")
