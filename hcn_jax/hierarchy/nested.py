"""Taxonomies in JSON and YAML."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.build import MAX_DEPTH, check_limit, from_lineages, from_links, within_limits
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.hierarchy.tabular import from_rows, oriented
from hcn_jax.tables import Row, name_key, tidy

# A mapping is a tuple of (key, value), because a dict would lose all but the last of a repeated key.
Value: TypeAlias = "str | list[Value] | tuple[tuple[str, Value], ...]"

MAX_ENTRIES = 1_000_000

_NAME_FIELDS = ("name", "label", "labelname", "title", "id")
_CHILD_FIELDS = ("children", "subcategory", "subcategories", "subclasses")


def parse_json(text: str) -> Value:
    def as_text(value: Any, depth: int) -> Value:
        check_limit(depth // 2, MAX_DEPTH, "levels")
        if isinstance(value, tuple):
            return tuple([(tidy(key), as_text(item, depth + 1)) for key, item in value])
        if isinstance(value, list):
            return [as_text(item, depth + 1) for item in value]
        return tidy(value) if isinstance(value, str) else ""

    check_limit(text.count(","), MAX_ENTRIES, "entries")
    try:
        return as_text(json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str), 0)
    except json.JSONDecodeError as error:
        raise InputError(f"This is not valid JSON ({error}). Correct it there.") from None
    except RecursionError:
        raise InputError(f"The hierarchy has more than {MAX_DEPTH} levels, which is the limit.") from None


class _Parsed(NamedTuple):
    """A value, with the size and depth that it has once aliases are written out, which can be astronomical."""

    value: Value
    size: int = 1
    depth: int = 0


def parse_yaml(text: str) -> Value:
    """Builds on the parser's events, so that `no` and `007` stay names and a tag constructs nothing."""
    import yaml

    opened: list[tuple[Any, list[_Parsed]]] = [(None, [])]
    anchors: dict[str | None, _Parsed] = {}
    try:
        for count, event in enumerate(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))):
            check_limit(count, MAX_ENTRIES, "entries")
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event, []))
                check_limit(len(opened) // 2, MAX_DEPTH, "levels")
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                start, items = opened.pop()
                parsed = anchors[start.anchor] = _collection(items, isinstance(event, yaml.MappingEndEvent))
            elif isinstance(event, yaml.ScalarEvent):
                is_null = not event.style and event.value in ("~", "null", "Null", "NULL")
                parsed = anchors[event.anchor] = _Parsed("" if is_null else tidy(event.value))
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise InputError(f"*{event.anchor} is used inside its own definition, or before it. Move it.")
                parsed = anchors[event.anchor]
            else:
                continue
            opened[-1][1].append(parsed)
    except yaml.YAMLError as error:
        raise InputError(f"This is not valid YAML ({tidy(str(error))}). Correct it there.") from None
    documents = opened[0][1]
    return (documents[0] if len(documents) == 1 else _collection(documents, is_mapping=False)).value


def _collection(items: list[_Parsed], is_mapping: bool) -> _Parsed:
    size, depth = 1 + sum(item.size for item in items), 1 + max((item.depth for item in items), default=0)
    check_limit(size, MAX_ENTRIES, "entries")
    check_limit(depth // 2, MAX_DEPTH, "levels")
    values = [item.value for item in items]
    if not is_mapping:
        return _Parsed(values, size, depth)
    keys = [key for key in values[::2] if isinstance(key, str)]
    if 2 * len(keys) != len(values):
        raise InputError("A key in the YAML is a list or a mapping. Put names with brackets in quotation marks.")
    return _Parsed(tuple(zip(keys, values[1::2])), size, depth)


def from_nested(path: Path, value: Value, classes: Collection[str] = ()) -> Hierarchy:
    """Reads a tree, a list of table rows, a mapping of parents to their children, or of children to their parent."""
    if rows := _as_rows(value):
        return from_rows(path, [Row(line, cells) for line, cells in enumerate(rows)], classes)
    if isinstance(value, tuple):
        pairs = [(key, item) for key, item in value if isinstance(item, str) and item]
        if pairs and all(isinstance(item, str) for _, item in value):
            roots = [(key, "") for key, item in value if key and not item]
            return from_links(oriented(pairs, set(map(name_key, classes))) + roots)
    lineages = list(within_limits(_lineages(value, ())))
    if all(len(lineage) <= 2 for lineage in lineages):
        links = [(lineage[-1], lineage[0] if len(lineage) == 2 else "") for lineage in lineages]
        children = {name_key(child) for child, parent in links if parent and name_key(child) != name_key(parent)}
        if any(name_key(lineage[0]) in children for lineage in lineages):
            return from_links(links)
    return from_lineages(lineages)


def _as_rows(value: Value) -> list[list[str]]:
    """The table that a list of flat lists or of flat records is, else nothing."""
    if not isinstance(value, list):
        return []
    lists = [[cell for cell in item if isinstance(cell, str)] for item in value if isinstance(item, list)]
    records = [{key: cell for key, cell in item if isinstance(cell, str)} for item in value if isinstance(item, tuple)]
    if lists == value and (width := max(map(len, lists), default=0)) > 1:
        check_limit(width, MAX_DEPTH, "levels")
        return [cells + [""] * (width - len(cells)) for cells in lists]
    if [tuple(record.items()) for record in records] == value and max(map(len, records), default=0) > 1:
        header = list({key: None for record in records for key in record})
        check_limit(len(header), MAX_DEPTH, "columns")
        return [header, *([record.get(key, "") for key in header] for record in records)]
    return []


def _lineages(value: Value, above: tuple[str, ...], named_by_fields: bool = False) -> Iterator[tuple[str, ...]]:
    if isinstance(value, str):
        if value:
            yield (*above, value)
    elif isinstance(value, list):
        for item in value:
            yield from _lineages(item, above, named_by_fields=True)
    else:
        fields = {key.lower(): item for key, item in value}
        name = next((name for key in _NAME_FIELDS if isinstance(name := fields.get(key), str) and name), "")
        children: list[Value] = [
            item for key, item in value if key.lower() in _CHILD_FIELDS and not isinstance(item, str)
        ]
        if name and (children or named_by_fields):
            value = ((name, children),)
        elif children and len(value) == 1:
            value = (("", children),)
        for key, item in value:
            lineage = (*above, key) if key else above
            if key:
                yield lineage
            yield from _lineages(item, lineage)
