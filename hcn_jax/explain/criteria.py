"""A model's criteria as data and as sentences: "cheetah = big cat + spots"."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hcn_jax.errors import InputError
from hcn_jax.files import write_json
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.tables import printable, write_csv
from hcn_jax.training.model import Model

SHOWN = 5  # How many entries stand for a dense row, as in the HCN paper's figures.
_name_counts: WeakKeyDictionary[Model, Counter[str]] = WeakKeyDictionary()


class Name(NamedTuple):
    """An attribute's name. It is model-labelled until a person sets it."""

    text: str
    model_labelled: bool


class Term(NamedTuple):
    """An attribute, which is a column of M, with its weight."""

    attribute: int
    weight: float


def attribute_name(model: Model, attribute: int) -> Name | None:
    """The name that `hcn name` or `hcn edit` gave an attribute, if any."""
    entry = model.extras.get("names", {}).get(str(attribute))
    return Name(entry["name"], entry["source"] != "person") if entry else None


def attribute_title(model: Model, attribute: int) -> str:
    """What to show people: "#12", a person's "spots", a model-labelled "spots*", or "spots* #12" if not unique."""
    if not (name := attribute_name(model, attribute)):
        return f"#{attribute}"
    if model not in _name_counts:  # A prediction asks for thousands of titles.
        _name_counts[model] = Counter(entry["name"] for entry in model.extras["names"].values())
    return name.text + "*" * name.model_labelled + f" #{attribute}" * (_name_counts[model][name.text] > 1)


def largest(weights: np.ndarray, count: int | None) -> list[tuple[int, float]]:
    """The positions and values of the `count` largest positive entries, largest first; of all of them for None."""
    positive = np.flatnonzero(weights > 0)
    if count is not None and len(positive) > count:
        positive = positive[weights[positive] >= np.partition(weights[positive], -count)[-count]]
    order = positive[np.argsort(-weights[positive], kind="stable")][:count]
    return list(zip(order.tolist(), weights[order].tolist()))


def own_terms(model: Model, node: int) -> list[Term]:
    """What a node adds to its parents: its whole row of M, or for the paper head's dense row the five largest."""
    row, count = model.criteria[node], None
    if model.config.head == "paper":  # Removing an attribute zeroes its classifier weight and leaves M as it is.
        row, count = np.where(model.weights[:, node] == 0, 0, row), SHOWN
    return [Term(*entry) for entry in largest(row, count)]


def attributes_in_use(model: Model) -> np.ndarray:
    """The attributes that some node's score depends on."""
    return np.flatnonzero(model.weights.any(1))


def reliant_classes(model: Model, attribute: int, count: int | None = SHOWN) -> list[tuple[int, float]]:
    """The leaves whose scores weigh an attribute most, with those weights (the HCN paper's Figure 9)."""
    first_leaf = model.hierarchy.num_inner
    return [(first_leaf + leaf, weight) for leaf, weight in largest(model.weights[attribute, first_leaf:], count)]


def compare(model: Model, one: int, other: int, count: int | None = SHOWN) -> tuple[list[Term], list[Term]]:
    """What speaks for one node and against the other, and the reverse, weighted by the difference that it makes.

    For the criteria head that is the difference of the two prototypes. For the paper head it is the attributes
    whose classifier weights have opposite signs (the HCN paper's Figure 13); a removed weight counts as either.
    """
    a, b = model.weights[:, one], model.weights[:, other]
    difference = np.where(a * b <= 0, a - b, 0) if model.config.head == "paper" else a - b
    difference[np.isclose(a, b)] = 0  # What both inherit, up to rounding.
    return [Term(*term) for term in largest(difference, count)], [Term(*term) for term in largest(-difference, count)]


def sentence(model: Model, node: int) -> str:
    """A node's definition, such as "cheetah = big cat + spots (1.2) + #7 (0.43)". Several parents are joined by &."""
    titles, parents = model.hierarchy.titles, model.hierarchy.parents[node]
    parts = [" & ".join(titles[parent] for parent in parents)] if parents else []
    parts += [f"{attribute_title(model, term.attribute)} ({term.weight:.3g})" for term in own_terms(model, node)]
    return f"{titles[node]} = {' + '.join(parts)}" if parts else titles[node]


def criteria_text(model: Model, limit: int = 200) -> str:
    """The definitions as an indented tree that is safe to print; of a larger one, the `limit` nearest the root."""
    hierarchy = model.hierarchy
    shown = set(np.argsort(hierarchy.depths, kind="stable")[:limit].tolist())
    nodes = [node for node in _depth_first(hierarchy) if node in shown]
    lines = ["  " * hierarchy.depths[node] + printable(sentence(model, node)) for node in nodes]
    if hierarchy.num_nodes > limit:
        lines.append(f"... and {hierarchy.num_nodes - limit:,} more classes, which the report shows.")
    names = (attribute_name(model, term.attribute) for node in nodes for term in own_terms(model, node))
    if any(name and name.model_labelled for name in names):
        lines.append("* A model-labelled name, which no person has checked.")
    if model.config.head == "paper":
        lines.append("These are each row's five largest entries. The paper head decides with other, dense weights.")
    return "\n".join(lines)


def _depth_first(hierarchy: Hierarchy) -> Iterator[int]:
    """Each node once, under its deepest parent."""
    stack = [0]
    while stack:
        yield (node := stack.pop())
        stack += [child for child in reversed(hierarchy.children[node]) if hierarchy.path(child)[-2] == node]


def criteria_records(model: Model) -> list[dict[str, Any]]:
    """Every node's definition as JSON values, parents before their children."""
    hierarchy = model.hierarchy

    def term_record(term: Term) -> dict[str, Any]:
        text, model_labelled = attribute_name(model, term.attribute) or (None, None)
        return {"attribute": term.attribute, "name": text, "model_labelled": model_labelled, "weight": term.weight}

    return [
        {
            "class": name,
            "title": hierarchy.titles[node],
            "parents": [hierarchy.names[parent] for parent in hierarchy.parents[node]],
            "bias": float(model.bias[node]),
            "attributes": [term_record(term) for term in own_terms(model, node)],
        }
        for node, name in enumerate(hierarchy.names)
    ]


def export_criteria(model: Model, path: str | Path) -> None:
    """Writes the criteria to a .json file, or to a .csv file with a row for each term or class without terms."""
    path, records = Path(path), criteria_records(model)
    if path.suffix.lower() == ".json":
        write_json(path, {"head": model.config.head, "classes": records})
    elif path.suffix.lower() == ".csv":
        columns = ["attribute", "name", "model_labelled", "weight"]
        rows = [
            [record["class"], record["title"], " & ".join(record["parents"]), *map(term.get, columns)]
            for record in records
            for term in record["attributes"] or [{}]
        ]
        write_csv(path, ["class", "title", "parents", *columns], rows)
    else:
        raise InputError(f"Cannot export the criteria as {path.name}: give a name that ends in .json or .csv.")
