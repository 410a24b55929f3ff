import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hcn_jax.data.dataset import Split
from hcn_jax.errors import InputError
from hcn_jax.explain import evaluation
from hcn_jax.explain.evaluation import Parts, evaluate, read_parts, summary
from hcn_jax.training.model import Activations, Model
from tests.explain import blobs

LABELS = np.array([blobs.HIERARCHY.index(name) for name in blobs.SQUARES])
# Apple, plum, leaf, pond and cloud, but the pond looks green.
ACTIVATIONS = Activations(
    np.float32([[1, 1, 0], [1, 0, 1], [0, 1, 0], [0, 1, 0], [0, 0, 0]]), np.tile([0, 5, 15], (5, 1)), (4, 4)
)


def known_model(kind, **changes):
    """The model of coloured squares, with biases that make cloud the answer when no colour shows."""
    model = blobs.make_model(kind)
    head = model.variables["params"]["head"]
    bias = -(blobs.HIERARCHY.matrix.T @ head["criteria"]).sum(1) / 2
    return replace(model, variables={"params": {"head": head | {"bias": bias} | changes}})


def test_every_measure_of_a_model_that_is_known():
    parts = Parts(np.full((5, 1, 2), 1.5 / 4), ["core"])  # Where green peaks.
    metrics = evaluate(known_model("criteria"), Split(None, LABELS), ACTIVATIONS, parts)
    expected = {
        "images": 5,
        "top1": 0.8,
        "top5": 1,
        "criteria_top1": 0.8,
        "hierarchical_f1": 6 / 7,
        "mistake_severity": 2,
        "presence_leaves": (3 / 4 + 1 + 3 / 4 + 3 / 8) / 4,
        "presence_inner": 1,
        "part_purity": 1 / 3,
        "sharing": 1,
        "coverage": 5 / 6,
        "attributes_in_use": 3,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert metrics["recall"] == {"apple": 1, "=plum": 1, "leaf": 1, "pond": 0, "cloud": 1}
    assert metrics["random_top1"] < metrics["top1"] and metrics["random_presence"] < metrics["presence_leaves"]
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert "pond 0%" in summary(metrics)


def test_many_images_are_scored_in_portions(monkeypatch):
    portions, rows = [], np.arange(40) % 5

    def activations(_, images):
        portions.append(images[np.arange(len(images))])
        return Activations(ACTIVATIONS.values[portions[-1]], ACTIVATIONS.peaks[portions[-1]], ACTIVATIONS.grid)

    monkeypatch.setattr(Model, "activations", activations)
    model, split = known_model("criteria"), Split(rows, LABELS[rows])
    whole = evaluate(model, split)
    monkeypatch.setattr(evaluation, "HELD_VALUES", 3 * 15)
    assert evaluation.activations_if_few(model, split) is None
    metrics = evaluate(model, split, parts=Parts(np.zeros((40, 1, 2)), ["core"]))
    assert list(map(len, portions)) == [40, 14, 13, 13]
    for name in ("images", "top1", "criteria_top1", "random_top1", "recall", "level_accuracy", "presence_inner"):
        assert metrics[name] == whole[name]


def test_what_the_paper_head_decides_by_uncited_attributes_is_not_credited_to_its_criteria():
    model = known_model("paper", criteria=np.zeros((blobs.HIERARCHY.num_nodes, 3), np.float32))
    metrics = evaluate(model, Split(None, LABELS), ACTIVATIONS)
    assert (metrics["top1"], metrics["criteria_top1"]) == (0.8, 0.2)
    assert metrics["sharing"] is None and "Sharing" not in summary(metrics)


@pytest.fixture
def cub(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "parts").mkdir()
    Image.new("RGB", (40, 20)).save(tmp_path / "images/owl.png")
    listings = {
        "images.txt": "7 owl.png",
        "classes.txt": "1 owl",
        "image_class_labels.txt": "7 1",
        "bounding_boxes.txt": "7 0 0 40 20",
        "parts/parts.txt": "1 beak\n2 tail",
        "parts/part_locs.txt": "7 1 10 10 1\n7 2 0 0 0",
    }
    for name, text in listings.items():
        (tmp_path / name).write_text(text + "\n")

    def read(name, size):
        Image.new("RGB", size).save(tmp_path / name)
        return read_parts(tmp_path, Split(None, LABELS[:1], np.array([str(tmp_path / name)])))

    return read


def test_parts_fit_a_resized_copy_but_not_a_crop_or_another_image(cub):
    np.testing.assert_array_equal(cub("owl.png", (80, 40)).locations, [[[0.25, 0.5], [np.nan, np.nan]]])
    with pytest.raises(InputError, match="cropped"):
        cub("owl.png", (20, 20))
    with pytest.raises(InputError, match="no parts for hen"):
        cub("hen.png", (40, 20))


def test_the_command_scores_the_held_out_images(tmp_path):
    blobs.write_dataset(tmp_path / "data", per_class=(2, 3))
    workdir = blobs.save_with_data("criteria", tmp_path / "data", tmp_path / "run")
    command = [sys.executable, "-m", "experiments.evaluate", f"--workdir={workdir}", "--json"]
    metrics = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (metrics["images"], metrics["part_purity"]) == (15, None)
    assert [metrics["recall"][name] for name in ("apple", "=plum", "leaf", "pond")] == [1, 1, 1, 1]
