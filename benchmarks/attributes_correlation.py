"""What each method recovers of two attributes that are correlated in training and independent in testing.

The data are the generated demo. In its own `spurious="attribute"` case only one species wears a hat, and it is one of
the two with a heart. The other cases pick training images so that hat and heart go together still more closely.

usage: python -m benchmarks.attributes_correlation [--seeds=5]
"""

import numpy as np
from absl import flags

from experiments._command import run

SEEDS = flags.DEFINE_integer("seeds", 5, "How many times to generate the data anew.", lower_bound=2)

GROUPS = {
    "crown": ["hat", "horns", "ears"],
    "belly": ["heart", "stripes", "spots"],
    "face": ["beak", "scarf"],
    "limbs": ["wings", "tentacles", "tail"],
}
METHODS = ("standard", "lasso", "all-sharing", "proposed")
TRAINING, TESTING, POOL = 600, 600, 3000


def correlated_rows(hat: np.ndarray, heart: np.ndarray, exceptions: int) -> np.ndarray:
    """Training rows of which a sixth have each attribute, and `exceptions` have each without the other."""
    counts = {(1, 1): TRAINING // 6 - exceptions, (1, 0): exceptions, (0, 1): exceptions}
    counts[0, 0] = TRAINING - sum(counts.values())
    return np.concatenate([np.flatnonzero((hat == a) & (heart == b))[:count] for (a, b), count in counts.items()])


def measure(seed: int) -> dict[tuple[str, str], list[float]]:
    """By case and method: the correlation, the two average precisions, and those where only one of the two is there."""
    from hcn_jax.attributes.descriptors import fit_reduction
    from hcn_jax.attributes.methods import fit_method, held_out_rows
    from hcn_jax.attributes.photos import pool_histograms, pyramid
    from hcn_jax.data.demo import generate
    from hcn_jax.sparsity import average_precisions, group_index

    names = [name for members in GROUPS.values() for name in members]
    pair = [names.index("hat"), names.index("heart")]
    demo = generate(2 * seed, spurious="attribute", train_size=TRAINING, test_size=TESTING)
    pool = generate(2 * seed + 1, spurious="attribute", train_size=0, test_size=POOL)
    splits = [demo.dataset.train, demo.dataset.test, pool.dataset.test]
    masks = [demo.train_masks, demo.test_masks, pool.test_masks]
    labels = np.vstack([np.stack([mask(name).any((1, 2)) for name in names], axis=1) for mask in masks]).astype(float)
    classes, images = np.concatenate([split.labels for split in splits]), np.vstack([split.images for split in splits])
    descriptors = pool_histograms(images, *pyramid(len(images)))

    test, start = np.arange(TRAINING, TRAINING + TESTING), TRAINING + TESTING
    truth = labels[test][:, pair]
    conflicts = truth[:, 0] != truth[:, 1]
    cases = {"the demo's own": np.arange(TRAINING)} | {
        f"{count} exceptions each": start + correlated_rows(*labels[start:, pair].T, count) for count in (10, 3, 0)
    }
    results = {}
    for case, rows in cases.items():
        features = fit_reduction(descriptors, rows)(descriptors.values)
        held = held_out_rows(labels[rows], classes[rows], seed)
        for method in METHODS:
            fit = fit_method(method, features[rows], labels[rows], group_index(GROUPS, names), classes[rows], held)
            logits = fit.scores(features[test])[:, pair]
            results[case, method] = [
                np.corrcoef(labels[rows][:, pair].T)[0, 1],
                *average_precisions(truth, logits),
                average_precisions(truth[conflicts], logits[conflicts]).mean(),
            ]
    return results


def main(argv: list[str]) -> None:
    runs = [measure(seed) for seed in range(SEEDS.value)]
    print("| Training set | Correlation | Method | AP hat | AP heart | mAP where only one is present |")
    print("| --- " * 6 + "|")
    for case, method in runs[0]:
        correlations, *precisions = np.transpose([results[case, method] for results in runs])
        cells = " | ".join(f"{100 * values.mean():.1f} ± {100 * values.std(ddof=1):.1f}" for values in precisions)
        print(f"| {case} | {correlations.mean():.2f} | {method} | {cells} |")


if __name__ == "__main__":
    run(main)
