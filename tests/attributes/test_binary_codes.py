import numpy as np

from hcn_jax.attributes.binary_codes import fit_binary_codes


def test_four_clusters_get_four_codes_of_two_bits():
    labels, corners = np.arange(80) % 4, np.array([[3, 2, 0], [3, -2, 0], [-3, 2, 0], [-3, -2, 0]])
    training, unseen = corners[labels] + np.random.default_rng(0).normal(0, 0.4, (2, 80, 3))
    codes = fit_binary_codes(training, labels, bits=2)(unseen)
    assert len(np.unique(codes, axis=0)) == 4
    np.testing.assert_array_equal(codes, codes[:4][labels])
