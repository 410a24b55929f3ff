"""Table 8: a class's recall (and the accuracy) after half of its weights are removed, and after finetuning."""

import numpy as np
from absl import flags

from experiments._command import run
from experiments.paper._study import publish, trained

CLASSES = flags.DEFINE_list("classes", ["bus", "leopard"], "The paper has ambulance and cheetah.")
PAPER = {"bottom": "76, 98, 84", "top": "76, 0, 70", "random": "76, 0, 76"}  # The recall of ambulance, on ILSVRC.


def main(_: list[str]) -> None:
    from hcn_jax.explain.evaluation import evaluate
    from hcn_jax.explain.feedback.removal import choose_attributes, finetune, remove_weights

    first = trained()[0]
    model, dataset, rows = first.model, first.dataset(), []
    training, held_out = (model.activations(split.images) for split in (dataset.train, dataset.test))
    for name in CLASSES.value:
        for scheme, paper in PAPER.items():
            node, removed = model.hierarchy.index(name), np.zeros(model.criteria.shape, bool)
            removed[node, choose_attributes(model, node, scheme, model.num_attributes // 2)] = True
            stages = (
                model,
                remove_weights(model, removed),
                finetune(model, training.values, dataset.train.labels, removed),
            )
            scores = (evaluate(stage, dataset.test, held_out) for stage in stages)
            rows.append((name, scheme, paper, *(f"{s['recall'][name]:.0%} ({s['top1']:.1%})" for s in scores)))
    publish("table8", ("Class", "Scheme", "Paper, ambulance", "Beginning", "Removing", "Finetuning"), rows)


if __name__ == "__main__":
    run(main)
