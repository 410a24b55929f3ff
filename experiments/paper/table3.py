"""Table 3: accuracy under five settings of the loss weights, with 128 attributes."""

from experiments._command import run
from experiments.paper._study import percent, publish, trained

PAPER = {  # Top-1 and top-5 on CIFAR-100.
    (1, 0, 0, 0): (52.00, 81.32),
    (0.5, 0.5, 0, 0): (53.61, 82.78),
    (0.98, 0, 0.02, 0): (51.73, 82.10),
    (0.49, 0.49, 0.01, 0.01): (50.63, 81.17),
    (0.69, 0.29, 0.01, 0.01): (51.02, 81.11),
}


def main(_: list[str]) -> None:
    rows = []
    for weights, paper in PAPER.items():
        runs = trained(num_attributes=128, loss_weights=(*weights, 0))
        rows.append((*weights, *paper, percent(runs, "top1"), percent(runs, "top5")))
    publish("table3", ("alpha", "beta", "gamma", "delta", "Paper top-1", "Paper top-5", "Top-1", "Top-5"), rows)


if __name__ == "__main__":
    run(main)
