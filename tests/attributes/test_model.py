from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

from hcn_jax.attributes import model as model_module
from hcn_jax.attributes.descriptors import Block
from hcn_jax.attributes.model import AttributeModel
from hcn_jax.attributes.photos import Photos, describe
from hcn_jax.attributes.study import MODEL_FILE, apply_model
from hcn_jax.errors import InputError

BLOCKS = [Block("head", "colour", 1, 1), Block("head", "edge", 1, 1), Block("tail", "colour", 1, 1)]
MODEL = AttributeModel(["猫"], np.ones(3), np.array([[1.0], [2], [4]]), np.array([0.5]), BLOCKS, ["a", "b", "c"])


def test_contributions_add_up_to_the_logit():
    values = np.array([[2, 3, 0], [2, 3, np.nan]])
    assert MODEL.contributions(values, 0).tolist() == [[5, -4], [5, 0]]
    assert MODEL.logits(values).tolist() == [[1.5], [5.5]]


def test_a_saved_model_matches_feature_columns_by_name(tmp_path):
    MODEL.save(tmp_path / MODEL_FILE)
    (tmp_path / "new.csv").write_text("id,C,extra,a,b\nfirst,0,9,2,3\n")
    examples, names, probabilities = apply_model(tmp_path, [tmp_path / "new.csv"])
    assert (examples, names, probabilities.item()) == (["first"], ["猫"], pytest.approx(expit(1.5)))

    np.save(tmp_path / "narrow.npy", np.ones((2, 2)))
    with pytest.raises(InputError, match="takes 3 features an example, not 2"):
        apply_model(tmp_path, [tmp_path / "narrow.npy"])
    with pytest.raises(InputError, match="trained on features"):
        apply_model(tmp_path, [tmp_path / "photo.jpg"])


def test_parts_may_come_in_any_order_and_spelling(tmp_path):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(tmp_path / "a.png")
    photos = Photos([tmp_path / "a.png"], None, np.array([[[0.2, 0.2], [np.nan] * 2, [0.8, 0.5]]]), ["a", "b", "c"])
    trained = describe(photos)
    weights = rng.normal(size=(trained.values.shape[1], 1))
    model = AttributeModel(["x"], 0 * weights[:, 0], weights, np.zeros(1), trained.blocks, None, "histograms", True)
    reordered = replace(photos, parts=photos.parts[:, [2, 0]], part_names=["C", "a"])
    assert model.probabilities(reordered) == pytest.approx(expit(np.nan_to_num(trained.values) @ weights))
    with pytest.raises(InputError, match="--parts"):
        model.probabilities(Photos(photos.paths))


def test_newer_and_damaged_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / MODEL_FILE
    with monkeypatch.context() as patch:
        patch.setattr(model_module, "FORMAT", 2)
        MODEL.save(path)
    with pytest.raises(InputError, match="format 2"):
        AttributeModel.load(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        AttributeModel.load(path)
