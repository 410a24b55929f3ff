import time

import numpy as np
import pytest

from hcn_jax.data.stream import stream

pytest.importorskip("grain")

IMAGES = np.random.default_rng(0).integers(256, size=(40, 4, 4, 3), dtype=np.uint8)
ROWS = np.random.default_rng(1).integers(40, size=(60, 6))


def test_processes_and_resumed_runs_see_their_part_of_the_same_batches():
    whole = np.stack(list(stream(IMAGES, ROWS)))
    np.testing.assert_array_equal(whole, IMAGES[ROWS])
    np.testing.assert_array_equal(np.stack(list(stream(IMAGES, ROWS[17:, 3:]))), whole[17:, 3:])


def test_it_reads_only_a_few_batches_ahead():
    reads = []

    class Counted:
        def __getitem__(self, rows):
            reads.append(rows)
            return IMAGES[rows]

    batches = stream(Counted(), ROWS, ahead=3)
    next(batches)
    time.sleep(0.1)
    batches.close()
    assert len(reads) <= 5
