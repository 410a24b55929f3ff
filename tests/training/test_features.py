import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from hcn_jax.data.dataset import Rows
from hcn_jax.data.images import ImageFiles
from hcn_jax.data.resized import Resized
from hcn_jax.errors import InputError
from hcn_jax.model.backbones import Backbone
from hcn_jax.training.features import cached_features

VARIABLES = {"params": {"gain": np.float32(2)}}


class Thinning(Backbone):
    def __call__(self, images, train=False):
        return self.get_variable("params", "gain") * images[:, ::4, ::4]


def expected(images, gain=2):
    return images[:, ::4, ::4] / 255 * gain


def cache(images, variables=VARIABLES):
    return cached_features(Thinning(), variables, images)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """A function that gives the identity of each file in an empty cache, which changes if it is written again."""
    monkeypatch.setenv("HCN_CACHE", str(tmp_path / "cache"))
    return lambda: {path: path.stat().st_ino for path in tmp_path.glob("cache/features/*/*/*")}


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(256, size=(150, 8, 8, 3), dtype=np.uint8)


@pytest.fixture
def paths(tmp_path, images):
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"{row}.png" for row in range(6)]
    for path, image in zip(paths, images):
        Image.fromarray(image).save(path)
    return paths


def test_features_are_the_backbones_and_index_like_an_array(images, stored):
    images[7] = images[3]
    features = cache(images)
    assert (features.shape, features[:].dtype, len(stored())) == ((150, 2, 2, 3), np.float16, 149)
    for rows in np.s_[:], np.s_[-1], np.array([149, 7, 7, 0]), np.array([], int):
        np.testing.assert_allclose(features[rows], expected(images)[rows], atol=1e-3)


def test_subsets_and_copies_elsewhere_are_not_computed_again(tmp_path, images, paths, stored):
    cache(ImageFiles(paths, 8))
    before = stored()
    copies = sorted(shutil.copytree(paths[0].parent, tmp_path / "elsewhere").iterdir())
    subset = Resized(Rows(Rows(ImageFiles(copies, 8), np.array([5, 1, 3])), np.array([2, 0])), 8)
    np.testing.assert_allclose(cache(subset)[:], expected(images[[3, 5]]), atol=1e-3)
    assert stored() == before


def test_another_image_size_or_weight_is_noticed(images, paths, stored):
    cache(ImageFiles(paths, 8))
    Image.fromarray(images[9]).save(paths[0])
    np.testing.assert_allclose(cache(ImageFiles(paths, 8))[:2], expected(images[[9, 1]]), atol=1e-3)
    assert len(stored()) == 7
    tripled = cache(ImageFiles(paths, 8), {"params": {"gain": np.float32(3)}})
    np.testing.assert_allclose(tripled[1], expected(images, 3)[1], atol=1e-3)
    for blurred in Resized(ImageFiles(paths, 4), 8), Resized(Resized(ImageFiles(paths, 8), 2), 8):
        np.testing.assert_allclose(cache(blurred)[:], expected(blurred[np.arange(6)]), atol=1e-3)


def test_an_image_replaced_during_extraction_is_not_stored_under_its_old_content(images, paths, stored):
    class Edited(ImageFiles):
        def __getitem__(self, rows):
            if len(rows) > 1:
                Image.fromarray(images[9]).save(paths[2])
            return super().__getitem__(rows)

    with pytest.raises(InputError, match="changed while"):
        cache(Edited(paths, 8))
    assert not stored()


def test_only_lost_and_truncated_files_are_computed_again(images, stored):
    features = cache(images)
    lost, cut, *whole = (before := stored())
    lost.unlink()
    cut.write_bytes(b"\0\0")
    with pytest.raises(InputError, match="Run the command again"):
        features[:]
    np.testing.assert_allclose(cache(images)[:], expected(images), atol=1e-3)
    after = stored()
    assert all(after[path] == before[path] for path in whole)


def test_runs_can_fill_one_cache_at_once(images, stored):
    with ThreadPoolExecutor(3) as pool:
        for features in pool.map(cache, [images] * 3):
            np.testing.assert_allclose(features[:], expected(images), atol=1e-3)
    assert len(stored()) == 150


def test_a_full_disk_and_overflow_are_refused(images, stored, monkeypatch):
    with pytest.raises(FloatingPointError):
        cache(images, {"params": {"gain": np.float32(1e6)}})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="HCN_CACHE"):
        cache(images)
    assert not stored()
