import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax.data.augment import crop_and_flip, draw_epoch


@given(st.integers(0, 99), st.integers(0, 9), st.integers(1, 8), st.integers(1, 8))
def test_two_epochs_show_every_image_once_each_way(seed, epoch, steps, batch_size):
    count = steps * batch_size
    both = [draw_epoch(seed, epoch + later, count, batch_size, slack=2) for later in range(2)]
    seen = sorted((row, flip) for draws in both for row, flip in zip(draws.rows.flat, draws.flips.flat))
    assert seen == [(row, flip) for row in range(count) for flip in (False, True)]
    assert set(both[0].corners.flat) <= {0, 1, 2}


def test_a_dataset_smaller_than_a_batch_fills_one():
    assert sorted(draw_epoch(0, 0, 3, 6, 0).rows.flat) == [0, 0, 1, 1, 2, 2]


def test_crop_and_flip():
    images = np.arange(9, dtype=np.uint8).reshape(1, 3, 3, 1).repeat(2, 0).repeat(3, 3)
    moved = crop_and_flip(images, np.array([False, True]), np.array([[0, 1], [1, 2]]), size=3, shift=1)
    assert moved[..., 0].tolist() == [[[3, 4, 5], [0, 1, 2], [3, 4, 5]], [[1, 2, 1], [4, 5, 4], [7, 8, 7]]]
