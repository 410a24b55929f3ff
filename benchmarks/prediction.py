"""Measures calibration, ancestor answers and "none of these" on a run's held-out images and on foreign photos.

usage: python -m benchmarks.prediction --workdir=RUN [--foreign=FOLDER]
"""

import argparse

import numpy as np

import hcn_jax
from experiments._command import tune_process
from hcn_jax.data.images import ImageFiles, find_images


def calibration_error(confidence, right, bins=15):
    """The expected calibration error, over bins of equal width."""
    where = np.minimum((confidence * bins).astype(int), bins - 1)
    return np.abs(np.bincount(where, confidence - right)).sum() / len(right)


def blank_frames(size):
    """Generated: six flat colours, each also with a sensor's noise, and each also fading to black."""
    colours = np.array([[0, 0, 0], [128, 128, 128], [255, 255, 255], [90, 140, 220], [60, 120, 50], [150, 110, 70]])
    flat = np.broadcast_to(colours[:, None, None], (len(colours), size, size, 3))
    noisy = flat + np.random.default_rng(0).normal(0, 8, flat.shape)
    return np.concatenate([flat, noisy, flat * np.linspace(1, 0, size)[:, None, None]]).clip(0, 255).astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--foreign", help="A folder of photos that show none of the model's classes.")
    options = parser.parse_args()
    tune_process()
    from scipy.special import softmax

    from hcn_jax.explain.calibration import is_foreign, leaf_probabilities, leaf_scores, node_probabilities
    from hcn_jax.explain.prediction import narrowest
    from hcn_jax.training.inputs import reload_dataset

    model = hcn_jax.load(options.workdir)
    hierarchy, test = model.hierarchy, reload_dataset(options.workdir, model.hierarchy).test
    values = model.activations(test.images).values
    leaves, known = leaf_probabilities(model, values), ~is_foreign(model, values)
    right = hierarchy.num_inner + leaves.argmax(1) == test.labels
    before, after = (calibration_error(p.max(1), right) for p in (softmax(leaf_scores(model, values), 1), leaves))
    print(f"{len(test):,} held-out images: top-1 {right.mean():.1%}; calibration error {before:.3f}, then {after:.3f}")
    for confidence in (0.5, 0.9, 0.99):
        answers = np.array([narrowest(node_probabilities(p, hierarchy), confidence, hierarchy) for p in leaves])
        true, leaf = hierarchy.matrix[answers, test.labels], answers >= hierarchy.num_inner
        print(
            f"confidence {confidence}: leaf {(known & leaf).mean():.1%}, ancestor {(known & ~leaf).mean():.1%} "
            f"(the root {(known & (answers == 0)).mean():.1%}), none of these {(~known).mean():.1%}; "
            f"of the named classes {true[known].mean():.1%} are right"
        )

    blanks = model.predict(blank_frames(model.config.image_size), confidence=0.5)
    print(f"none of these for {sum(not blank.lineage for blank in blanks)} of {len(blanks)} blank frames")
    if options.foreign:
        photos = ImageFiles(find_images(options.foreign), model.config.image_size)
        refused = is_foreign(model, model.activations(photos).values)
        print(f"none of these for {refused.sum()} of {len(refused)} foreign photos ({refused.mean():.1%})")


if __name__ == "__main__":
    main()
