import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from hcn_jax.errors import InputError
from hcn_jax.explain import criteria
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.config import Config
from hcn_jax.training.model import Model

CATS = Hierarchy.from_edges(
    [("big cat", "cat"), ("pet", "cat"), ("cheetah", "big cat"), ("ocelot", "big cat"), ("ocelot", "pet")]
)
NAMES = {"0": {"name": "mane", "source": "person"}, "1": {"name": "spots", "source": "model"}}


def make_model(rows, head="criteria", hierarchy=CATS, names=NAMES, **params):
    M = np.zeros((hierarchy.num_nodes, 8), np.float32)
    for name, row in rows.items():
        M[hierarchy.index(name), : len(row)] = row
    params |= {"criteria": M, "bias": np.arange(len(M), dtype=np.float32)}
    return Model(Config(head=head), hierarchy, "features", {"params": {"head": params}}, {"names": names})


@pytest.fixture(scope="module")
def model():
    return make_model({"big cat": [2], "pet": [0, 0, 0, 1], "cheetah": [0, 1.5, 0.25], "ocelot": [0, 0.5]})


def test_the_tree_reads_as_sentences_with_model_labelled_names_marked(model):
    assert criteria.criteria_text(model).splitlines() == [
        "cat",
        "  big cat = cat + mane (2)",
        "    cheetah = big cat + spots* (1.5) + #2 (0.25)",
        "    ocelot = big cat & pet + spots* (0.5)",
        "  pet = cat + #3 (1)",
        "* A model-labelled name, which no person has checked.",
    ]


def test_a_large_tree_is_cut_from_the_bottom(model):
    assert criteria.criteria_text(model, limit=3).splitlines()[2:] == [
        "  pet = cat + #3 (1)",
        "... and 2 more classes, which the report shows.",
    ]


def test_a_name_that_two_attributes_have_comes_with_its_number(model):
    named = replace(model, extras={"names": NAMES | {"2": {"name": "spots", "source": "person"}}})
    assert [criteria.attribute_title(named, d) for d in range(4)] == ["mane", "spots* #1", "spots #2", "#3"]


def test_names_cannot_control_the_terminal(model):
    named = replace(model, extras={"names": {"0": {"name": "\x1b[2J\nx", "source": "person"}}})
    assert r"big cat = cat + \x1b[2J\nx (2)" in criteria.criteria_text(named)


def test_comparison_cancels_what_both_inherit(model):
    assert criteria.compare(model, CATS.index("cheetah"), CATS.index("ocelot")) == ([(1, 1.0), (2, 0.25)], [(3, 1.0)])


def test_reliance_counts_inherited_attributes(model):
    cheetah, ocelot = CATS.index("cheetah"), CATS.index("ocelot")
    assert criteria.reliant_classes(model, 0) == [(cheetah, 2.0), (ocelot, 2.0)]
    assert criteria.reliant_classes(model, 1, count=1) == [(cheetah, 1.5)]
    assert criteria.attributes_in_use(model).tolist() == [0, 1, 2, 3]


def test_the_paper_head_shows_five_entries_that_are_not_removed_and_compares_by_opposite_signs():
    cheetah, ocelot, W = CATS.index("cheetah"), CATS.index("ocelot"), np.ones((8, 5), np.float32)
    W[3] = 0  # Removed.
    W[:3, cheetah], W[:3, ocelot] = [9, 1, -2], [1, -1, 1]
    model = make_model({"cheetah": [1, 7, 2, 6, 3, 5, 4, -9]}, "paper", weights=W)
    assert [term.attribute for term in criteria.own_terms(model, cheetah)] == [1, 5, 6, 4, 2]
    assert criteria.compare(model, cheetah, ocelot) == ([(1, 2.0)], [(2, 3.0)])


def test_the_json_export_is_enough_to_rebuild_the_criteria(model, tmp_path):
    criteria.export_criteria(model, tmp_path / "criteria.JSON")
    classes, M = json.loads((tmp_path / "criteria.JSON").read_text())["classes"], np.zeros((5, 8))
    for record in classes:
        for term in record["attributes"]:
            M[CATS.index(record["class"]), term["attribute"]] = term["weight"]
    np.testing.assert_array_equal(M, model.criteria)
    assert classes[-1]["parents"] == ["big cat", "pet"]
    assert classes[-1]["attributes"] == [{"attribute": 1, "name": "spots", "model_labelled": True, "weight": 0.5}]


def test_the_csv_export_keeps_names_as_text(tmp_path):
    model = make_model({"=1+1": [3]}, hierarchy=Hierarchy.from_edges([("=1+1", "猫")]))
    criteria.export_criteria(model, tmp_path / "criteria.csv")
    assert list(csv.reader((tmp_path / "criteria.csv").read_text("utf-8-sig").splitlines()))[1:] == [
        ["猫", "猫", "", "", "", "", ""],
        ["'=1+1", "'=1+1", "猫", "0", "mane", "False", "3.0"],
    ]
    with pytest.raises(InputError, match=r"\.json or \.csv"):
        criteria.export_criteria(model, tmp_path / "criteria.txt")
