"""Section 4.2.4: ReLU, leaky ReLU and sigmoid as r, with the attributes that are above zero on no held-out image."""

from experiments._command import run
from experiments.paper._study import percent, publish, spread, trained

PAPER = {"leaky_relu": "56.16, none dead", "relu": "about a third dead", "sigmoid": "49.22"}  # On ILSVRC.


def main(_: list[str]) -> None:
    rows = []
    for activation, paper in PAPER.items():
        runs = trained(activation=activation)
        values = (one.model.activations(one.dataset().test.images).values for one in runs)
        dead = spread((attributes.max(0) <= 0).sum().item() for attributes in values)
        rows.append((activation, paper, percent(runs, "top1"), f"{dead} of {runs[0].model.num_attributes}"))
    publish("activations", ("r", "Paper", "Top-1", "Dead attributes"), rows)


if __name__ == "__main__":
    run(main)
