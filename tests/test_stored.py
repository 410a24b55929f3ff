"""What released versions stored must open for ever. Never regenerate tests/stored: add a folder for a new format.

format1/ holds two runs on the generated demo, one for each head, with an image and what each predicted for it.
"""

import json
from pathlib import Path

import pytest

import hcn_jax
from hcn_jax.explain.feedback.edits import read_edits
from hcn_jax.explain.feedback.plan import Plan

STORED = Path(__file__).parent / "stored" / "format1"


@pytest.mark.parametrize("head", ["criteria", "paper"])
def test_a_format_1_run_predicts_as_it_did(head):
    found = hcn_jax.load(STORED / head).predict(STORED / "creature.png", confidence=0.5)
    then = json.loads((STORED / head / "prediction.json").read_text())
    assert (found.label, found.lineage) == (then["label"], then["lineage"])
    assert (found.probability, found.score) == pytest.approx((then["probability"], then["score"]), rel=0.02)
    assert (found.evidence[0].name, list(found.evidence[0].box)) == (
        then["evidence"][0]["name"],
        then["evidence"][0]["box"],
    )


def test_a_format_1_run_keeps_its_edits_and_the_edits_file_still_reads():
    model = hcn_jax.load(STORED / "criteria")
    assert model.extras["names"]["0"] == {"name": "first filter", "source": "person"}
    assert not model.criteria[:, 1].any()
    plan = Plan.of(model, read_edits(STORED / "edits.csv"))
    assert plan.removed == {(node, 1) for node in range(model.hierarchy.num_nodes)}
