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


def shortcut_edits(model, split, masks):
    """Stands in for a person who reads the report and removes what they see to be the shortcut with these masks.

    That is an attribute with seven of its nine patches on the masks, everywhere; and from one class, an attribute
    with more than half of its patches on that class there.
    """
    from hcn_jax.explain.patches import strongest
    from hcn_jax.report.content import CLASS_PATCHES

    values, peaks, (h, w) = model.activations(split.images)
    count, size, _ = masks.shape
    share = masks.reshape(count, h, size // h, w, size // w).mean((2, 4)).reshape(count, h * w)
    on_it = np.take_along_axis(share, peaks, 1) > 0.1

    def patches_on_it(rows, patches):
        return np.take_along_axis(on_it[rows].T, strongest(values[rows], patches), 1).mean(1)

    everywhere = patches_on_it(np.arange(count), 9) >= 7 / 9
    edits = [("remove everywhere", attribute, "") for attribute in np.flatnonzero(everywhere).tolist()]
    for node, name in enumerate(model.hierarchy.names):
        here = patches_on_it(np.flatnonzero(model.hierarchy.matrix[node, split.labels]), CLASS_PATCHES) > 0.5
        edits += [("remove", d, name) for d in np.flatnonzero(here & ~everywhere & (model.criteria[node] > 0)).tolist()]
    return edits


def correction(folder, seed, spurious):
    """Accuracy on unbiased test images: trained without the shortcut, with it, and after removing it."""
    from hcn_jax.editing import edit

    workdir, creatures = folder / f"{spurious}-{seed}", demo.generate(seed, spurious=spurious, train_size=0)
    model = hcn_jax.train(workdir, spurious=spurious, seed=seed)
    edits = shortcut_edits(model, creatures.dataset.test, creatures.test_masks(demo.SHORTCUTS[spurious][0]))
    clean, before = (read_json(run / "metrics.json")["top1"] for run in (folder / f"clean-{seed}", workdir))
    after = before
    if edits:
        with tempfile.TemporaryDirectory() as scratch:
            write_csv(Path(scratch, "edits.csv"), ["action", "attribute", "class"], edits)
            after = edit(workdir, Path(scratch, "edits.csv"), Path(scratch, "edited"))[1].metrics["top1"]
    return {
        "top-1 without the shortcut": clean,
        "with it": before,
        "after the edit": after,
        "share won back": (after - before) / (clean - before) if clean > before else np.nan,
    }, edits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0,1,2,3,4,5,6,7")
    parser.add_argument("--spurious", default="background", help="The shortcuts to try.")
    parser.add_argument("--keep", type=Path, help="Keep the runs in this folder, and reuse those that are there.")
    options = parser.parse_args()
    tune_process()

    def show(title, figures, remark):
        print(f"{title}: {', '.join(f'{name} {value:.1%}' for name, value in figures.items())}; {remark}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for seed in map(int, options.seeds.split(",")):
            model = hcn_jax.train(folder / f"clean-{seed}", seed=seed)
            figures, missed = recovery(model, demo.generate(seed, train_size=0))
            show(f"seed {seed}", figures, f"missed {missed}")
            for spurious in filter(None, options.spurious.split(",")):
                figures, edits = correction(folder, seed, spurious)
                show(f"seed {seed}, spurious {spurious}", figures, f"edits {edits}")


if __name__ == "__main__":
    main()
