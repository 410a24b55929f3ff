"""Checks learned criteria against the demo's truth, and corrects a model that learned a shortcut.

usage: python -m benchmarks.demo [--seeds=0,1,2] [--spurious=background,attribute] [--keep=FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import hcn_jax
from experiments._command import tune_process
from hcn_jax.data import demo
from hcn_jax.files import read_json
from hcn_jax.tables import write_csv

ON_THE_PART = 0.8
TELLS_APART = 0.9


def peaks_on(masks, activations):
    """[Q, D] whether each attribute's peak cell holds some of the masks [Q, S, S]."""
    (h, w), (count, size, _) = activations.grid, masks.shape
    cells = masks.reshape(count, h, size // h, w, size // w).any((2, 4)).reshape(count, h * w)
    return np.take_along_axis(cells, activations.peaks, 1)


def stands_for(masks, activations):
    """[D] whether each attribute peaks on a part in 80% of the images that show it, and tells those from the rest."""
    from sklearn.metrics import roc_auc_score

    shown = masks.any((1, 2))
    aurocs = np.array([roc_auc_score(shown, values) for values in activations.values.T])
    return (peaks_on(masks, activations)[shown].mean(0) >= ON_THE_PART) & (aurocs >= TELLS_APART)


def recovery(model, creatures):
    """Shares of the nodes that cite their true attribute, and of M's weight that lies on true attributes."""
    activations = model.activations(creatures.dataset.test.images)
    matched = {part: stands_for(creatures.test_masks(part), activations) for part in set(demo.DEFINITIONS.values())}
    true = np.array([matched[part] for part in demo.DEFINITIONS.values()])
    M = model.criteria[[model.hierarchy.index(name) for name in demo.DEFINITIONS]]
    found = ((M > 0) & true).any(1)
    return {
        "recovered": found.mean(),
        "as heaviest entry": true[np.arange(len(M)), M.argmax(1)].mean(),
        "weight on true attributes": M[true].sum() / M.sum(),
        "control: another node's part": ((M > 0) & np.roll(true, 1, 0)).any(1).mean(),
    }, [name for name, right in zip(demo.DEFINITIONS, found) if not right]


def shortcut_attributes(model, images, masks):
    """Stands in for a person who reads the report: the attributes with seven of their nine patches on the masks."""
    from hcn_jax.explain.patches import strongest

    activations = model.activations(images)
    size, (h, w) = masks.shape[1], activations.grid
    share = masks.reshape(len(masks), h, size // h, w, size // w).mean((2, 4)).reshape(len(masks), h * w)
    on_it = np.take_along_axis(share, activations.peaks, 1) > 0.1
    return np.flatnonzero(np.take_along_axis(on_it.T, strongest(activations.values), 1).sum(1) >= 7).tolist()


def top1(model, split):
    return np.mean(
        [found.label == model.hierarchy.names[node] for found, node in zip(model.predict(split.images), split.labels)]
    )


def correction(folder, seed, spurious):
    """Accuracy on the unbiased test images: trained with the shortcut, after removing it, and trained without bias."""
    from hcn_jax.editing import edit

    biased = hcn_jax.train(folder / f"{spurious}-{seed}", spurious=spurious, seed=seed)
    creatures = demo.generate(seed, spurious=spurious)
    test = creatures.dataset.test
    culprits = shortcut_attributes(biased, test.images, creatures.test_masks(demo.SHORTCUTS[spurious][0]))
    before = after = top1(biased, test)
    if culprits:
        with tempfile.TemporaryDirectory() as scratch:
            edits = Path(scratch, "edits.csv")
            write_csv(edits, ["action", "attribute"], [("remove everywhere", attribute) for attribute in culprits])
            after = edit(folder / f"{spurious}-{seed}", edits, Path(scratch, "edited"))[1].metrics["top1"]
    clean = read_json(folder / f"clean-{seed}" / "metrics.json")["top1"]
    return {
        "top-1 without the shortcut": clean,
        "with it": before,
        "after the edit": after,
        "share won back": (after - before) / (clean - before) if clean > before else np.nan,
    }, culprits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--spurious", default="background,attribute", help="The shortcuts to try.")
    parser.add_argument("--keep", type=Path, help="Keep the runs in this folder, and reuse those that are there.")
    options = parser.parse_args()
    tune_process()

    def show(title, figures, remark):
        print(f"{title}: {', '.join(f'{name} {value:.1%}' for name, value in figures.items())}; {remark}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for seed in map(int, options.seeds.split(",")):
            model = hcn_jax.train(folder / f"clean-{seed}", seed=seed)
            figures, missed = recovery(model, demo.generate(seed))
            show(f"seed {seed}", figures, f"missed {missed}")
            for spurious in filter(None, options.spurious.split(",")):
                figures, removed = correction(folder, seed, spurious)
                show(f"seed {seed}, spurious {spurious}", figures, f"removed {removed}")


if __name__ == "__main__":
    main()
