from types import SimpleNamespace

import numpy as np

from hcn_jax.explain.masking import masking_test


def brightest_per_cell(images):
    return images.reshape(len(images), 8, 4, 8, 4, 3).max((2, 4)).astype(float)


def dotted_images(count):
    images, (row, column) = (
        np.zeros((count, 32, 32, 3), np.uint8),
        np.random.default_rng(1).integers(32, size=(2, count)),
    )
    images[np.arange(count), row, column, np.arange(count) % 3] = 200
    return images


def test_covering_the_box_removes_a_local_attribute_and_a_random_box_does_so_by_its_area():
    images, rows = dotted_images(300), np.arange(300)
    result = masking_test(SimpleNamespace(attribute_maps=brightest_per_cell), images, rows, rows % 3)
    assert (result.whole == 200).all() and (result.peak_covered == 0).all()
    assert abs((result.random_covered == 0).mean() - (3 / 8) ** 2) < 0.05
    np.testing.assert_array_equal(images, dotted_images(300))


def test_an_attribute_that_peaks_away_from_its_cause_is_found_out():
    def misplaced(images):
        return np.roll(brightest_per_cell(images), 4, 1)

    rows = np.arange(30)
    assert (masking_test(SimpleNamespace(attribute_maps=misplaced), dotted_images(30), rows, rows % 3)[1] == 200).all()
