"""The edits file: a table with the columns action, attribute, class, value and, if wanted, group.

Stored files must keep their meaning, so a later release may only add actions and columns.
"""

from dataclasses import dataclass
from pathlib import Path

from hcn_jax.errors import InputError, suggest
from hcn_jax.tables import name_key, read_table, without_formula_guard

MAX_EDITS_BYTES = 4 * 2**20
COLUMNS = ("action", "attribute", "class", "value", "group")
# For each action, the columns that it needs and those that it may have.
ACTIONS = {
    "rename": (("attribute", "value"), ()),
    "remove": (("attribute", "class"), ()),
    "remove subtree": (("attribute", "class"), ()),
    "remove everywhere": (("attribute",), ()),
    "remove bottom": (("class", "value"), ()),
    "remove top": (("class", "value"), ()),
    "remove random": (("class", "value"), ()),
    "add": (("attribute", "class"), ("value", "group")),
}


@dataclass(frozen=True)
class Edit:
    """One row of an edits file.

    >>> Edit("remove", attribute="12")
    Traceback (most recent call last):
    hcn_jax.errors.InputError: 'remove' needs a class. To remove it from every class, use 'remove everywhere'.

    Attributes:
        action: A key of `ACTIONS`.
        attribute: An attribute's number or name.
        node: The class column.
        value: A new name, a number of attributes, or a table of labelled examples.
        group: For new attributes: those of one group share features, as in the attributes paper.
        source: The file that it came from, beside which tables of examples are looked for.
        line: Its line there, for messages.
    """

    action: str
    attribute: str = ""
    node: str = ""
    value: str = ""
    group: str = ""
    source: Path | None = None
    line: int = 0

    def __post_init__(self) -> None:
        if self.action not in ACTIONS:
            advice = suggest(self.action, ACTIONS) or f" The actions are {', '.join(ACTIONS)}."
            raise self.error(f"This release has no action {self.action!r}.{advice}")
        needed, optional = ACTIONS[self.action]
        for column, cell in self.cells.items():
            if column in needed and not cell:
                hint = " To remove it from every class, use 'remove everywhere'." * (
                    (self.action, column) == ("remove", "class")
                )
                raise self.error(f"{self.action!r} needs {'an' if column[0] == 'a' else 'a'} {column}.{hint}")
            if cell and column not in ("action", *needed, *optional):
                raise self.error(f"{self.action!r} takes no {column}, but has {cell!r}. Empty that cell.")

    @property
    def cells(self) -> dict[str, str]:
        return dict(zip(COLUMNS, (self.action, self.attribute, self.node, self.value, self.group)))

    def error(self, message: str) -> InputError:
        """An error that says where this edit is."""
        return InputError(f"{self.source}, line {self.line}: {message}" if self.source else message)


def read_edits(path: str | Path) -> list[Edit]:
    """The rows of a csv, tsv or xlsx file of edits."""
    path = Path(path)
    table = read_table(path, COLUMNS, MAX_EDITS_BYTES)
    table.column("action")
    for position, name in enumerate(table.header):
        if name_key(name) not in COLUMNS and (advice := suggest(name, COLUMNS) or not name):
            line = next((line for row, line in zip(table.rows, table.lines) if row[position]), None)
            if line:
                advice = advice if name else " Put a cell that holds a comma in quotation marks."
                raise InputError(f"{path}, line {line}: a cell is under the unknown column {name!r}.{advice}")
    positions = [table.find(name) for name in COLUMNS]
    edits = []
    for row, line in zip(table.rows, table.lines):
        action, attribute, node, value, group = (
            "" if at is None else without_formula_guard(row[at]) for at in positions
        )
        edits.append(Edit(name_key(action.replace("-", " ")), attribute, node, value, group, path, line))
    return edits
