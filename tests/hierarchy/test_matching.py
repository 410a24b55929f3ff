import numpy as np
import pytest

from hcn_jax.hierarchy import ilsvrc, induce_hierarchy
from hcn_jax.hierarchy.build import from_lineages
from hcn_jax.hierarchy.matching import place_classes, restrict

TAXONOMY = from_lineages(
    lineage.split(">")
    for lineage in ("bird>crane", "machine>crane", "fox>fox", "fox>kit", "Panthera>leo", "upper>A", "lower>a")
)


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        ([("Bird", "Crane")], {("Crane", "bird")}),
        ([("bird/crane",)], {("bird/crane", "bird")}),
        ([("bird", "crane"), ("machine", "crane")], {("bird/crane", "bird"), ("machine/crane", "machine")}),
        ([("crane",)], {("crane", "bird"), ("crane", "machine")}),
        ([("fox",), ("kit",)], {("fox", "fox group"), ("kit", "fox group")}),
        ([("Panthera_leo",)], {("Panthera_leo", "Panthera")}),
        ([("a",), ("A",)], {("a", "lower"), ("A", "upper")}),
    ],
)
def test_classes_with_ambiguous_names_find_their_place(labels, edges):
    hierarchy, names = place_classes(TAXONOMY, labels)
    assert {edge for edge in restrict(hierarchy, names.values()).edges if edge[1] != "all"} == edges


def test_ilsvrc_has_the_development_kits_shape():
    hierarchy = ilsvrc()
    leaves = slice(hierarchy.num_inner, None)
    assert (hierarchy.num_nodes, hierarchy.num_leaves, len(hierarchy.edges)) == (1860, 1000, 1937)
    assert sum(len(parents) > 1 for parents in hierarchy.parents) == 75
    assert sum(len(children) == 1 for children in hierarchy.children) == 461
    assert [hierarchy.titles[leaves][index] for index in (0, 293, 999)] == ["tench", "cheetah", "toilet tissue"]


def test_induction_recovers_planted_groups_and_names_them():
    rng = np.random.default_rng(0)
    names = [f"{kind} {group}" for group in ("gull", "owl", "wren") for kind in ("red", "grey", "least", "great")]
    means = 5 + rng.normal(size=(3, 64)).repeat(4, axis=0) + 0.3 * rng.normal(size=(12, 64))
    hierarchy = induce_hierarchy(means, names)
    assert hierarchy.names[hierarchy.num_inner :] == tuple(names)
    assert hierarchy.edges[3:] == [(name, f"{name.split()[1]} group") for name in names]


def test_classes_that_cannot_be_told_apart_stay_flat():
    assert induce_hierarchy(np.ones((3, 4)), ["all", "b", "c"]).names == ("all*", "all", "b", "c")
