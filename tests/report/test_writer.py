import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from hcn_jax.files import write_json
from hcn_jax.report import survey as survey_module
from hcn_jax.report import write_report
from hcn_jax.report.content import Content
from hcn_jax.report.sheets import pack
from hcn_jax.report.survey import Survey


def test_the_file_holds_no_paths_and_survives_odd_metrics(surveys, tmp_path):
    survey = surveys["criteria"]
    write_json(tmp_path / "metrics.json", {"top1": 0.5, "top5": float("nan"), "data": "/home/someone/photos"})
    page = write_report(tmp_path, survey.model, survey.split, survey.activations).read_text("utf-8")
    assert "someone" not in page and str(tmp_path) not in page
    data = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])
    assert data["metrics"] == {"top1": 0.5, "top5": None, "data": None}
    assert [node["name"] for node in data["nodes"]] == list(survey.model.hierarchy.names)


def test_patches_on_a_class_and_the_worst_mistake_agree_with_a_direct_search(survey):
    model, labels, values = survey.model, survey.split.labels, survey.activations.values
    H, I, data = model.hierarchy.matrix, model.hierarchy.num_inner, Content(survey).to_json()  # noqa: E741
    for node, record in enumerate(data["nodes"]):
        for term in record["terms"]:
            best = sorted(np.flatnonzero(H[node, labels]), key=lambda row: -values[row, term["attribute"]])
            assert [row for row, _ in term["patches"]] == best[:3]
    scores = (values @ model.weights + model.bias)[:, I:]
    lost_by = scores.max(1) - np.where(H[labels, I:], scores, -np.inf).max(1)
    assert data["mistakes"][0]["row"] == lost_by.argmax()
    assert all(lost_by[one["row"]] > 0 for one in data["mistakes"])
    assert all(lost_by[one["row"]] == 0 for one in data["examples"])
    assert data["nodes"][0]["right"] == (lost_by == 0).sum()


def test_heatmaps_from_cached_features_equal_those_from_the_images(surveys, tmp_path, monkeypatch):
    monkeypatch.setenv("HCN_CACHE", str(tmp_path))
    monkeypatch.setattr(survey_module, "_MAP_ENTRIES", 1)
    survey, attributes, rows = surveys["criteria"], np.array([5, 2]), np.arange(40).reshape(2, 20)[:, ::-1] % 30
    frozen = replace(survey, model=replace(survey.model, config=replace(survey.model.config, pretrained=True)))
    expected = survey.model.attribute_maps(survey.split.images)[rows, :, :, attributes[:, None]]
    np.testing.assert_allclose(survey.heatmaps(attributes, rows), expected, atol=1e-6)
    np.testing.assert_allclose(frozen.heatmaps(attributes, rows), expected, atol=2e-3)


def test_a_large_split_is_sampled_together_with_its_activations(surveys, monkeypatch):
    monkeypatch.setattr(survey_module, "MAX_IMAGES", 5)
    whole = surveys["criteria"]
    sample = Survey.of(whole.model, whole.split, whole.activations)
    assert len(sample.split) == 10
    np.testing.assert_allclose(sample.activations.values, whole.model.activations(sample.split.images).values, 1e-5)


@pytest.mark.parametrize("budget", [60_000, 250_000])
def test_images_shrink_to_fit_the_budget_and_keep_their_places(budget):
    shades = 2 * np.arange(100)[:, None, None, None]
    images = (np.random.default_rng(0).integers(50, size=(100, 128, 128, 3)) + shades).astype(np.uint8)
    side, across, _, files = pack(images, np.arange(100), budget)
    assert side < 128 and sum(map(len, files)) < 1.1 * budget
    for row in (0, 37, 99):
        sheet, slot = divmod(row, across**2)
        pixels = np.asarray(Image.open(io.BytesIO(files[sheet])))
        tile = pixels[slot // across * side :, slot % across * side :][:side, :side]
        assert tile.mean() == pytest.approx(images[row].mean(), abs=1)
