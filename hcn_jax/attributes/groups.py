"""Section 3.1: the attributes' semantic groups, and the files that give them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from hcn_jax.errors import InputError, suggest
from hcn_jax.tables import as_table, name_key, read_rows, read_text, tidy

_ATTRIBUTE_COLUMN = ("attribute", "attributes", "attribute name", "member", "members", "name")
_GROUP_COLUMN = ("group", "groups", "group name", "attribute group", "category")
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class Vocabulary:
    """M attributes' `names`, and for each its position in `group_names`, [M]."""

    names: list[str]
    groups: np.ndarray
    group_names: list[str]


def group_attributes(names: list[str], groups_file: Path | None, *, subset: bool = False) -> Vocabulary:
    """Groups the attributes as a file says, or without one by their own names, written `group::attribute`.

    >>> group_attributes(["colour::red", "shape::round", "colour::blue"], None).groups.tolist()
    [0, 1, 0]

    Args:
        names: The labelled attributes.
        groups_file: A table with the columns `attribute` and `group`, or JSON or YAML that lists each group's members.
        subset: Leaves out the attributes that are in no group, where otherwise they are an error.
    """
    if groups_file is None:
        if plain := [name for name in names if "::" not in name]:
            raise InputError(f"The attribute {plain[0]!r} has no group. Give --groups, or name it group::{plain[0]}.")
        return _vocabulary({name: name.split("::")[0] for name in names})

    spelled = {name_key(name): name for name in names}
    group_of: dict[str, str] = {}
    read = _read_mapping if groups_file.suffix.lower() in (".json", ".yaml", ".yml") else _read_table
    for place, member, group in read(groups_file):
        if (name := spelled.get(name_key(member))) is None:
            raise InputError(f"{place}: {member!r} is not among the labelled attributes.{suggest(member, names)}")
        if name_key(group_of.setdefault(name, group)) != name_key(group):
            raise InputError(f"{place}: {member!r} is in both {group_of[name]!r} and {group!r}. Keep one.")
    missing = [name for name in names if name not in group_of]
    if missing and not (subset and group_of):
        others = f" or {len(missing) - 1} more" if missing[1:] else ""
        raise InputError(f"{groups_file} gives no group for {missing[0]!r}{others}. A group may have a single member.")
    return _vocabulary({name: group_of[name] for name in names if name in group_of})


def number_names(names: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Each name's position among the distinct names, in any spelling, and those as they are first spelled."""
    found: dict[str, tuple[int, str]] = {}
    numbers = [found.setdefault(name_key(name), (len(found), tidy(name)))[0] for name in names]
    return np.array(numbers), [name for _, name in found.values()]


def _vocabulary(group_of: dict[str, str]) -> Vocabulary:
    return Vocabulary(list(group_of), *number_names(group_of.values()))


def _read_table(path: Path) -> Iterable[tuple[str, str, str]]:
    table = as_table(path, read_rows(path, _MAX_BYTES), _ATTRIBUTE_COLUMN + _GROUP_COLUMN)
    for line, member, group in zip(table.lines, table.column(*_ATTRIBUTE_COLUMN), table.column(*_GROUP_COLUMN)):
        if not (member and group):
            raise InputError(f"{path}, line {line}: {member or group!r} stands alone. Give an attribute and its group.")
        yield f"{path}, line {line}", member, group


def _read_mapping(path: Path) -> Iterable[tuple[str, str, str]]:
    """Reads JSON as the YAML that it is. Nodes keep their lines, repeated keys, and names such as `no` as text."""
    try:
        root = yaml.compose(read_text(path, _MAX_BYTES).replace("\t", "  "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = tidy(str(error).replace('in "<unicode string>",', "at"))
        raise InputError(f"{path} is not valid JSON or YAML: {problem}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f'{path} should list the members of each group, as in {{"colour": ["red", "blue"]}}.')
    inner = [value for key, value in root.value if key.value == "groups" and isinstance(value, yaml.MappingNode)]
    for group, members in (inner[0] if inner else root).value:
        nodes = members.value if isinstance(members, yaml.SequenceNode) else [members]
        for member in nodes:
            place = f"{path}, line {member.start_mark.line + 1}"
            if not (isinstance(group.value, str) and isinstance(member.value, str)):
                raise InputError(f"{place}: a group should be a name with a list of attribute names.")
            yield place, member.value, group.value
