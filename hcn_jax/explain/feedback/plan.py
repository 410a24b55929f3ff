"""What a list of edits asks of a model, checked before any work is done."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hcn_jax.errors import InputError, suggest
from hcn_jax.explain.feedback.edits import Edit
from hcn_jax.explain.feedback.removal import choose_attributes
from hcn_jax.tables import name_key, tidy
from hcn_jax.training.model import Model

MAX_NAME = 200
_NUMBER = re.compile(r"#?([0-9]{1,9})(?:[.,]0*)?")  # A spreadsheet may write 12 as 12.0.

Entry = tuple[int, int]  # A node and an attribute.


@dataclass(frozen=True)
class NewAttribute:
    """An attribute to learn from the column with its name in the table `examples`."""

    name: str
    examples: Path
    group: str


@dataclass
class Plan:
    """The sum of some edits. New attributes are numbered after the model's own.

    Attributes:
        model: The model before the edits.
        names: The model's extras["names"], with the new names.
        removed: The weights to hold at zero, those of earlier edits included.
        granted: The entries that a person added.
        new: The attributes to learn.
    """

    model: Model
    names: dict[str, dict[str, str]]
    removed: set[Entry]
    granted: set[Entry] = field(default_factory=set)
    new: list[NewAttribute] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model, edits: Iterable[Edit]) -> "Plan":
        """Follows the edits in order. One that cannot be done raises an `InputError` that names its line."""
        plan = cls(model, dict(model.extras.get("names", {})), removed_entries(model))
        subtrees = []
        for edit in edits:
            try:
                plan._follow(edit)
                if edit.action == "remove subtree":
                    subtrees.append((edit, plan._subtree(plan._node(edit.node)), plan._attribute(edit.attribute)))
            except InputError as error:
                raise edit.error(str(error)) from None
        for edit, nodes, attribute in subtrees:  # Last, as a later row may remove the attribute from the ancestor.
            for node in nodes:
                if holders := set(plan._holders(node, attribute)) - set(nodes):
                    raise edit.error(plan._inherited(node, attribute, max(holders)))
        return plan

    @property
    def num_attributes(self) -> int:
        return self.model.num_attributes + len(self.new)

    def mask(self, entries: set[Entry]) -> np.ndarray:
        """Entries as booleans [N, D]."""
        mask = np.zeros((self.model.hierarchy.num_nodes, self.num_attributes), bool)
        mask[*np.array(list(entries), int).reshape(-1, 2).T] = True
        return mask

    def _follow(self, edit: Edit) -> None:
        node = self._node(edit.node) if edit.node else 0
        match edit.action.split():
            case ["rename"]:
                self._name(self._attribute(edit.attribute), edit.value)
            case ["add"]:
                self._add(node, self._new_attribute(edit) if edit.value else self._attribute(edit.attribute))
            case ["remove"] if self.model.config.head == "criteria":
                self._remove_own(node, self._attribute(edit.attribute))
            case ["remove"] | ["remove", "subtree" | "everywhere"]:  # In the paper head only leaves' weights decide.
                self._remove(self._subtree(node), [self._attribute(edit.attribute)])
            case ["remove", scheme]:
                if not (count := _NUMBER.fullmatch(edit.value)):
                    raise InputError(f"The value must be the number of attributes to remove, not {edit.value!r}.")
                self._remove([node], choose_attributes(self.model, node, scheme, int(count[1])).tolist())

    def _remove(self, nodes: list[int], attributes: list[int]) -> None:
        entries = {(node, attribute) for node in nodes for attribute in attributes}
        self.removed |= entries
        self.granted -= entries

    def _remove_own(self, node: int, attribute: int) -> None:
        if node not in (holders := self._holders(node, attribute)):
            if holders:
                raise InputError(self._inherited(node, attribute, max(holders)))
            if (node, attribute) not in self.removed:
                cited = [f"#{other}" for other in np.flatnonzero(self.model.criteria[node])]
                title = self.model.hierarchy.titles[node]
                raise InputError(f"{title!r} does not use #{attribute}. Its own are: {', '.join(cited) or 'none'}.")
        self._remove([node], [attribute])

    def _add(self, node: int, attribute: int) -> None:
        if node == 0:
            raise InputError("An attribute of the root raises every class alike. Add it to a class below the root.")
        self.granted.add((node, attribute))
        self.removed.discard((node, attribute))

    def _new_attribute(self, edit: Edit) -> int:
        new = NewAttribute(tidy(edit.attribute), (edit.source or Path()).parent / edit.value, name_key(edit.group))
        if new not in self.new:
            if taken := self._named(new.name):
                raise InputError(
                    f"#{taken[0]} is called {new.name!r} already. Choose another name, or give no value to add it."
                )
            self.new.append(new)
            self._name(self.num_attributes - 1, new.name)
        return self.model.num_attributes + self.new.index(new)

    def _name(self, attribute: int, name: str) -> None:
        if _NUMBER.fullmatch(name) or len(name) > MAX_NAME:
            raise InputError(f"An attribute's name must be words, at most {MAX_NAME} characters, not {name[:20]!r}.")
        self.names[str(attribute)] = {"name": tidy(name), "source": "person"}

    def _holders(self, node: int, attribute: int) -> list[int]:
        """The node and ancestors through whose criteria the attribute enters the node's score."""
        if self.model.config.head == "paper":
            return []
        return [
            above
            for above in self.model.hierarchy.ancestors[node]
            if (above, attribute) not in self.removed
            and (
                (above, attribute) in self.granted
                or (attribute < self.model.num_attributes and self.model.criteria[above, attribute] > 0)
            )
        ]

    def _inherited(self, node: int, attribute: int, holder: int) -> str:
        heir, ancestor = (self.model.hierarchy.names[one] for one in (node, holder))
        advice = f"Remove it from {ancestor!r}, and add it to the classes that should keep it."
        return f"{heir!r} inherits #{attribute} from {ancestor!r}. {advice}"

    def _subtree(self, node: int) -> list[int]:
        above, below = self.model.hierarchy.pairs
        return below[above == node].tolist()

    def _named(self, name: str) -> list[int]:
        return [int(key) for key, entry in self.names.items() if name_key(entry["name"]) == name_key(name)]

    def _attribute(self, cell: str) -> int:
        if number := _NUMBER.fullmatch(cell):
            if int(number[1]) >= self.num_attributes:
                raise InputError(f"There is no attribute {cell}: they run from 0 to {self.num_attributes - 1}.")
            return int(number[1])
        found = self._named(cell) or self._named(cell.removesuffix("*"))
        if not found:
            known = (entry["name"] for entry in self.names.values())
            raise InputError(f"No attribute is called {cell!r}.{suggest(cell, known) or ' Give its number.'}")
        if found[1:]:
            raise InputError(f"Several attributes are called {cell!r}. Give one of their numbers: {sorted(found)}.")
        return found[0]

    def _node(self, cell: str) -> int:
        hierarchy = self.model.hierarchy
        if cell not in hierarchy.names:
            for spellings in (hierarchy.names, hierarchy.titles):
                found = [node for node, spelling in enumerate(spellings) if name_key(spelling) == name_key(cell)]
                if found[1:]:
                    options = " or ".join(repr(hierarchy.names[node]) for node in found)
                    raise InputError(f"Several classes are called {cell!r}. Write {options}.")
                if found:
                    return found[0]
        return hierarchy.index(cell)


def removed_entries(model: Model) -> set[Entry]:
    """The weights that earlier edits removed."""
    return {(node, attribute) for node, attribute in model.extras.get("removed", [])}
