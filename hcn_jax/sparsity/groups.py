"""Attribute groups, as users write them, turned into arrays."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from hcn_jax.errors import InputError, suggest

# Either each attribute's group, or each group's members: a list of lists, or a mapping from the groups' names.
Groups = Array | np.ndarray | Sequence[Any] | Mapping[Any, Iterable[Any]]


def group_index(groups: Groups, attributes: int | Sequence[Hashable] | None = None) -> np.ndarray:
    """Each attribute's group [M], numbered from 0 in order of appearance. Groups may not overlap.

    Args:
        groups: A group number or name for each attribute, or the members of each group.
        attributes: The names by which members are listed, or their number if members are column numbers.

    >>> group_index({"colour": ["red", "blue"], "shape": ["round"]}, ["red", "round", "blue"]).tolist()
    [0, 1, 0]
    """
    names, members, attributes = _parse(groups, attributes)
    index = np.full(len(attributes), -1, np.int32)
    for group, columns in enumerate(members):
        for column in columns:
            if index[column] >= 0:
                raise InputError(
                    f"Attribute {attributes[column]!r} is in both group {names[index[column]]!r} and group "
                    f"{names[group]!r}. Keep it in one, or use the smoothing method, which allows overlap."
                )
            index[column] = group
    return index


def membership(groups: Groups, attributes: int | Sequence[Hashable] | None = None) -> np.ndarray:
    """Booleans [M, L]: whether each attribute is in each group. As `group_index`, but groups may overlap."""
    _, members, attributes = _parse(groups, attributes)
    return np.stack([np.isin(np.arange(len(attributes)), columns) for columns in members], axis=1)


def check_covers(num_attributes: int, w: Array) -> None:
    if w.shape[-1:] != (num_attributes,):
        raise InputError(f"The groups cover {num_attributes} attributes, but an array to penalise has shape {w.shape}.")


def _parse(groups: Any, attributes: Any) -> tuple[list[Any], list[list[int]], list[Any]]:
    """The groups' names, their members' columns and the attributes' names. Every attribute is in some group."""
    if isinstance(attributes, int):
        attributes = range(attributes)
    groups = groups.tolist() if hasattr(groups, "tolist") else groups
    if not _is_collection(groups) or not len(groups):
        raise InputError(f"groups must give each attribute's group, or each group's members, not {groups!r}.")
    if not isinstance(groups, Mapping):
        listed = all(map(_is_collection, groups))
        groups = dict(enumerate(groups)) if listed else _members_by_label(groups, attributes)
    groups = {name: _plain(members if _is_collection(members) else [members]) for name, members in groups.items()}
    if attributes is None:
        attributes = range(len({member for members in groups.values() for member in members}))
    attributes = _plain(attributes)
    column = {name: position for position, name in enumerate(attributes)}
    for name, members in groups.items():
        for member in members:
            if member not in column:
                hint = suggest(member, map(str, attributes)) if isinstance(member, str) else ""
                raise InputError(f"Group {name!r} lists {member!r}, not one of the {len(column)} attributes.{hint}")
    columns = {name: sorted({column[member] for member in members}) for name, members in groups.items() if members}
    if ungrouped := set(range(len(attributes))).difference(*columns.values()):
        raise InputError(f"Attribute {attributes[min(ungrouped)]!r} is in no group. Add it to one, or give it its own.")
    return list(columns), list(columns.values()), attributes


def _members_by_label(labels: Sequence[Any], attributes: Sequence[Any] | None) -> dict[Any, list[Any]]:
    attributes = range(len(labels)) if attributes is None else attributes
    if len(labels) != len(attributes):
        raise InputError(f"groups has {len(labels)} entries for {len(attributes)} attributes. Give one for each.")
    members: dict[Any, list[Any]] = {}
    for attribute, label in zip(attributes, _plain(labels)):
        is_name = isinstance(label, str) and label.strip()
        is_number = isinstance(label, int | float) and label >= 0 and label % 1 == 0
        if not (is_name or is_number):
            raise InputError(f"Attribute {attribute!r} has the group {label!r}. Give it a name or a number from 0 up.")
        members.setdefault(label, []).append(attribute)
    return members


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _plain(values: Iterable[Any]) -> list[Any]:
    """Python scalars in place of array scalars."""
    return [value.item() if isinstance(value, np.generic | Array) else value for value in values]
