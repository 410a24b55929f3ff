import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax.explain.patches import peak_boxes, strongest, strongest_patches


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5000), st.integers(1, 5000))
def test_boxes_are_inside_the_image_equal_in_size_and_cover_their_cell(h, w, width, height):
    boxes = peak_boxes(np.arange(h * w), (h, w), width, height)
    row, column = np.divmod(np.arange(h * w), w)
    for cell, cells, pixels, start, stop in (column, w, width, *boxes.T[::2]), (row, h, height, *boxes.T[1::2]):
        assert (start >= 0).all() and (stop <= pixels).all() and (stop > start).all()
        assert len(set(stop - start)) == 1
        assert (start <= cell / cells * pixels + 1).all() and (stop >= (cell + 1) / cells * pixels - 1).all()


def test_strongest_equals_a_full_sort_and_copes_with_few_images():
    values = np.random.default_rng(0).normal(size=(40, 7))
    np.testing.assert_array_equal(strongest(values), np.argsort(-values, 0)[:9].T)
    np.testing.assert_array_equal(strongest(values[:2]), np.argsort(-values[:2], 0).T)


def test_patches_come_from_the_right_place_and_each_image_is_read_once():
    pixels = np.zeros((3, 16, 16, 3), np.uint8)
    pixels[..., 0] = np.arange(3)[:, None, None]  # Red says which image, green which half, blue which side.
    pixels[:, 8:, :, 1] = pixels[:, :, 8:, 2] = 1
    read = []

    class Counted:
        def __getitem__(self, rows):
            read.extend(rows)
            return pixels[rows]

    values, peaks = np.array([[1.0, 9], [3, 0], [2, 5]]), np.array([[0, 1], [2, 0], [3, 0]])
    cut = strongest_patches(Counted(), values, peaks, (2, 2), count=2, size=4)
    assert (cut == np.array([[[1, 1, 0], [2, 1, 1]], [[0, 0, 1], [2, 0, 0]]])[:, :, None, None]).all()
    assert read == [0, 1, 2]
