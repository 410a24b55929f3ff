"""Figure 7 and Table 7: accuracy and Network Dissection of the baseline, HCN, and HCN with the consistency loss.

Detectors are counted on --broden or, with --dataset=demo, on the demo's masks written in that layout.
"""

from pathlib import Path

import numpy as np
from absl import flags

from experiments._command import run
from experiments.paper._study import BASELINE, DATASET, Run, output, percent, publish, spread, trained
from hcn_jax.data import demo
from hcn_jax.data.broden import Broden, read_broden, write_broden
from hcn_jax.data.images import ImageFiles
from hcn_jax.explain.dissection import Detector, dissect
from hcn_jax.training.config import configure

BRODEN = flags.DEFINE_string("broden", None, "A folder in Broden's layout, such as broden1_224.")
PAPER = {"Baseline": "", "HCN": "81.98, 2050, 128", "HCN, mu = 1": "82.83, 2150, 108"}  # On ILSVRC and Broden.


def detectors(one: Run, broden: Broden) -> list[Detector]:
    images = ImageFiles(broden.paths, one.model.config.image_size)
    return dissect(lambda rows: one.model.attribute_maps(images[rows]), broden)


def main(_: list[str]) -> None:
    folder = BRODEN.value and Path(BRODEN.value)
    if not folder and DATASET.value == "demo":
        drawn, folder = demo.generate(seed=1000), output("broden")
        write_broden(folder, np.asarray(drawn.dataset.test.images), drawn.test_parts, demo.PARTS)
    usual, rows = configure(DATASET.value).loss_weights, []
    for (name, paper), weights in zip(PAPER.items(), (BASELINE, usual, (*usual[:4], 1))):
        runs, counts = trained(loss_weights=weights), ["not run", "not run"]
        if folder:
            found = [[detector.concept for detector in detectors(one, read_broden(folder))] for one in runs]
            counts = [spread(map(len, found)), spread(len(set(concepts)) for concepts in found)]
        rows.append((name, paper, percent(runs, "top1"), percent(runs, "top5"), *counts))
    publish("table7", ("Model", "Paper top-5, detectors, unique", "Top-1", "Top-5", "Detectors", "Unique"), rows)


if __name__ == "__main__":
    run(main)
