import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.decomposition import PCA

from hcn_jax.attributes.descriptors import Block, Descriptors, column_spans, fit_reduction
from hcn_jax.attributes.histograms import BINS, window_histograms
from hcn_jax.attributes.photos import Photos, describe, pool_maps
from hcn_jax.errors import InputError

WHOLE = np.array([[0, 0, 1, 1.0]])
CHANNELS = dict(zip(BINS, column_spans(list(BINS.values()))))
BLOCKS = [Block("head", "colour", 6, 2), Block("head", "edge", 3, 3), Block("tail", "colour", 5, 2)]


def stripes(period=16):
    return np.broadcast_to((np.arange(64) % period < period // 2)[None, :, None] * 200, (64, 64, 3)).astype(np.uint8)


def descriptors(seed, count=40):
    rng = np.random.default_rng(seed)
    return Descriptors(rng.normal(size=(count, 14)) @ rng.normal(size=(14, 14)) + 5, BLOCKS)


@given(st.integers(0, 1000))
def test_each_channel_is_a_distribution(seed):
    image = np.random.default_rng(seed).integers(0, 256, (24, 24, 3), np.uint8)
    roots = window_histograms(image, np.array([[0.25, 0, 1, 0.5]]))[0]
    assert [(roots[span] ** 2).sum() for span in CHANNELS.values()] == pytest.approx([1] * 4, abs=1e-5)


def test_colour_is_counted_in_the_window_only():
    image = np.zeros((64, 64, 3), np.uint8)
    image[:, :16, 0] = image[:, 16:, 2] = 255
    windows = np.array([[0, 0, 0.25, 1], [0.5, 0, 1, 1], [0, 0, 1, 1], [np.nan] * 4])
    red, blue, both, hidden = window_histograms(image, windows)[:, CHANNELS["colour"]] ** 2
    assert red.max() == blue.max() == 1 and red @ blue == 0
    assert both == pytest.approx(0.25 * red + 0.75 * blue)
    assert np.isnan(hidden).all()


def test_turning_an_image_changes_orientations_but_not_colour_or_texture():
    upright, turned = (window_histograms(image, WHOLE)[0] for image in (stripes(), np.rot90(stripes()).copy()))
    same = [name for name, span in CHANNELS.items() if np.allclose(upright[span], turned[span])]
    assert same == ["colour", "texture"]


def test_edges_are_one_pixel_wide():
    edge = window_histograms(stripes(period=64), WHOLE)[0, CHANNELS["edge"]] ** 2
    assert edge[1:].sum() == pytest.approx(1 / 64)


def test_maps_are_pooled_by_covered_area_and_parts_of_one_name_together():
    maps = np.array([[[[1.0], [3.0]], [[5.0], [7.0]]]]).repeat(2, axis=0)
    boxes = np.array([[0.25, 0, 1, 0.5], [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]]) * np.ones((2, 1, 1))
    boxes[1, :2] = np.nan
    pooled = pool_maps(maps, ["top", "wing", "wing"], boxes, "net")
    np.testing.assert_allclose(pooled.values, [[(1 + 2 * 3) / 3, 6], [np.nan, 7]], rtol=1e-6)
    assert [block.window for block in pooled.blocks] == ["top", "wing"]


def test_a_box_is_described_as_its_crop_is(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 80, 3), np.uint8))
    image.save(tmp_path / "whole.png")
    image.crop((30, 10, 80, 45)).save(tmp_path / "crop.png")
    boxed = describe(Photos([tmp_path / "whole.png"], np.array([[30, 10, 95, 45]])))
    np.testing.assert_array_equal(boxed.values, describe(Photos([tmp_path / "crop.png"])).values)
    with pytest.raises(InputError, match="outside"):
        describe(Photos([tmp_path / "whole.png"], np.array([[90, 10, 95, 45]])))


@given(st.integers(0, 1000))
def test_each_block_gets_the_pca_of_its_training_rows(seed):
    data, train = descriptors(seed), np.arange(30)
    features = fit_reduction(data, train)(data.values)
    expected = PCA(2, whiten=True).fit(data.values[train, 9:]).transform(data.values[:, 9:]) * np.sqrt(30 / 29)
    np.testing.assert_allclose(np.abs(features[:, 5:]), np.abs(expected), atol=1e-4)
    kept = data.values[:, 6:9]
    np.testing.assert_allclose(features[:, 2:5], (kept - kept[train].mean(0)) / kept[train].std(0), atol=1e-4)


def test_hidden_and_constant_blocks_give_zeros():
    data = descriptors(0)
    data.values[:5, :6], data.values[:, 6], data.values[:, 9:] = np.nan, 0.1, 0.3
    features = fit_reduction(data, np.arange(40))(data.values)
    assert not features[:5, :2].any() and not features[:, [2, 5, 6]].any()
    assert features[5:, :2].std(0) == pytest.approx([1, 1], abs=1e-5)


def test_expanded_weights_score_as_the_reduced_ones():
    data, weights = descriptors(1), np.random.default_rng(0).normal(size=(7, 3))
    reduction = fit_reduction(data, np.arange(20))
    expanded = (data.values - reduction.mean) @ reduction.expand(weights)
    np.testing.assert_allclose(expanded, reduction(data.values) @ weights, atol=1e-4)
