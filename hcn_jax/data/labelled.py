"""From labelled examples, wherever they were read, to a `Dataset`: their hierarchy, and a split without leaks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hcn_jax.data.dataset import Dataset, Images, Split
from hcn_jax.data.duplicates import BURST, NEAR_COPY, duplicate_groups, join_groups
from hcn_jax.data.splits import split_rows
from hcn_jax.errors import InputError, suggest
from hcn_jax.hierarchy import Hierarchy, ilsvrc, induce_hierarchy, read_hierarchy
from hcn_jax.hierarchy.build import flat, from_lineages
from hcn_jax.hierarchy.matching import Label, place_classes, restrict
from hcn_jax.hierarchy.wordnet import WNID
from hcn_jax.tables import first_few, name_key

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.2
SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Examples:
    """Q labelled images as a source gives them.

    Attributes:
        labels: [Q] each image's class.
        paths: [Q] each image's file.
        sides: [Q] "train", "val" or "test", where the source comes with a split.
        sites: [Q] equal for images from one place or camera, which a split keeps together.
        sketches: [Q] what duplicates are found by.
    """

    images: Images
    labels: Sequence[Label]
    paths: Sequence[str] | None = None
    sides: Sequence[str] | None = None
    sites: Sequence[str] | np.ndarray | None = None
    sketches: np.ndarray | None = None


def assemble(examples: Examples, placed: tuple[Hierarchy, dict[Label, str]], seed: int) -> Dataset:
    """Splits the examples, and keeps the part of the hierarchy that has training images. `placed` is from `place`."""
    hierarchy, names = placed
    nodes = {label: hierarchy.index(name) for label, name in names.items()}
    labels = np.array([nodes[label] for label in examples.labels], np.int32)
    paths = None if examples.paths is None else np.array(examples.paths, object)
    train, test, groups = _split(examples, labels, seed)
    everything = Split(examples.images, labels, paths, groups)
    dataset = Dataset(hierarchy, everything.take(train), everything.take(test))
    dataset = relabel(dataset, restrict(hierarchy, [hierarchy.names[node] for node in np.unique(labels[train])]))
    leaves = np.arange(dataset.hierarchy.num_inner, dataset.hierarchy.num_nodes)
    if untested := [repr(dataset.hierarchy.titles[leaf]) for leaf in np.setdiff1d(leaves, dataset.test.labels)]:
        logger.warning(f"No test images, so no score, for {len(untested)} classes: {first_few(untested)}.")
    return dataset


def place(labels: Sequence[Label], hierarchy_path: Path | str | None) -> tuple[Hierarchy, dict[Label, str]]:
    """The labels' hierarchy, and each one's name in it: from the file, else WordNet, nested folders, or a flat one."""
    classes = list(dict.fromkeys(labels))
    if hierarchy_path is not None:
        taxonomy = read_hierarchy(hierarchy_path, {name for label in classes for name in label})
    elif all(any(_is_ilsvrc(name) for name in label) for label in classes):
        taxonomy = ilsvrc()
    elif any(len(label) > 1 for label in classes):
        taxonomy = from_lineages(classes)
    else:
        return flat(name for (name,) in classes), {label: label[0] for label in classes}
    return place_classes(taxonomy, classes)


def relabel(dataset: Dataset, hierarchy: Hierarchy) -> Dataset:
    """The same images under another hierarchy, by name. Test images of classes that it lacks are left out."""
    if hierarchy.num_leaves < 2:
        raise InputError(f"Training needs images of two classes or more, but all are {hierarchy.names[-1]!r}.")
    old = dataset.hierarchy
    index = {name: node for node, name in enumerate(hierarchy.names)}
    nodes = np.array([index.get(name, -1) for name in old.names], np.int32)
    for node in np.unique(dataset.train.labels):
        hierarchy.index(old.names[node])
    test = dataset.test
    for node, count in zip(*np.unique(test.labels[nodes[test.labels] < 0], return_counts=True)):
        hint = suggest(old.names[node], hierarchy.names)
        logger.warning(f"{old.names[node]!r} has no training images, so its {count} test images are left out.{hint}")
    if (nodes[test.labels] < 0).any():
        test = test.take(np.flatnonzero(nodes[test.labels] >= 0))
    if not len(test):
        raise InputError("No held-out image belongs to a class that has training images. Use the same class names.")
    return Dataset(hierarchy, *(replace(split, labels=nodes[split.labels]) for split in (dataset.train, test)))


def with_hierarchy(dataset: Dataset, hierarchy_path: Path | str) -> Dataset:
    """A built-in dataset under the user's own taxonomy."""
    classes = [(dataset.hierarchy.names[node],) for node in np.unique(dataset.train.labels)]
    taxonomy, names = place(classes, hierarchy_path)
    return relabel(dataset, restrict(taxonomy, list(names.values())))


def with_induced_hierarchy(dataset: Dataset, class_means: np.ndarray) -> Dataset:
    """Groups the classes of a dataset that came without a taxonomy by their mean features, [L, C] in leaf order."""
    return relabel(dataset, induce_hierarchy(class_means, dataset.hierarchy.names[dataset.hierarchy.num_inner :]))


def side_named(name: str, where: str) -> str:
    """The side that one of the usual names for a split means."""
    if name_key(name) not in SIDES:
        raise InputError(f"{where}: the split {name!r} must be train, val or test.{suggest(name, SIDES)}")
    return SIDES[name_key(name)]


def _is_ilsvrc(name: str) -> bool:
    return bool((wnid := WNID.match(name.lower())) and wnid[0] in ilsvrc().names)


def _split(examples: Examples, labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The training rows, the test rows, and the groups that any later split must respect."""
    held = _given_test_rows(examples.sides)
    copies = None
    if examples.sketches is not None:
        copies = duplicate_groups(examples.sketches, labels, BURST if held is None else NEAR_COPY)
    groups = copies
    if examples.sites is not None:
        groups = np.unique(examples.sites, return_inverse=True)[1]
    if held is not None and copies is not None and np.isin(copies[held], copies[~held]).mean() > 0.5:
        logger.warning("Most held-out images are also training images, so all are pooled and split anew.")
        held = None
    if held is None:
        held = np.isin(np.arange(len(labels)), split_rows(labels, TEST_FRACTION, seed, groups)[1])
    if not held.any():
        cause = "no class has two different images. Add more"
        if examples.sites is not None:
            cause = "every site has all the images of some class. Add sites, or rename the site column to ignore it"
        raise InputError(f"Nothing can be held out for testing, because {cause}.")
    train, test = (~held, held) if copies is None else _without_leaks(held, copies, labels, examples.paths)
    if copies is not None and examples.sites is not None and groups is not None:
        joined = join_groups(groups, copies)
        # A blank frame looks the same at every site, and must not tie them all together.
        groups = joined if 2 * len(np.unique(joined)) > len(np.unique(groups)) else groups
    return np.flatnonzero(train), np.flatnonzero(test), groups


def _given_test_rows(sides: Sequence[str] | None) -> np.ndarray | None:
    """Results are reported on "test", else on "val". With both, "val" is trained on: training holds out its own."""
    present = set(sides or ())
    if sides is None or len(present) < 2:
        return None
    reported = "test" if "test" in present else "val"
    return np.array([side == reported for side in sides])


def _without_leaks(
    held: np.ndarray, copies: np.ndarray, labels: np.ndarray, paths: Sequence[str] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Drops training images that are also test images, or else the test images, where a class would be left empty."""
    train = ~held & ~np.isin(copies, copies[held])
    train |= ~held & ~np.isin(labels, labels[train])
    test = held & ~np.isin(copies, copies[train])
    if len(dropped := np.flatnonzero(~train & ~test).tolist()):
        twin = int(np.argmax((copies == copies[dropped[0]]) & (held != held[dropped[0]])))
        example = "" if paths is None else f", such as {paths[dropped[0]]!r} for {paths[twin]!r}"
        logger.warning(f"Left out {len(dropped)} images that have a near copy across the split{example}.")
    return train, test
