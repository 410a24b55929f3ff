"""Figure 5: accuracy against the number of attributes."""

from experiments._command import run
from experiments.paper._study import output, percent, publish, trained

SIZES = (32, 128, 512, 2048)
PAPER = {128: 51.02, 512: 55.50}  # The two points on CIFAR-100 that the paper gives as numbers.


def main(_: list[str]) -> None:
    from matplotlib.figure import Figure

    runs = {size: trained(num_attributes=size) for size in SIZES}
    publish("figure5", ("D", "Paper top-1", "Top-1"), [(D, PAPER.get(D, ""), percent(runs[D], "top1")) for D in SIZES])
    figure = Figure((5, 3.5), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Attributes, D", ylabel="Top-1, %")
    axes.plot(SIZES, [sum(100 * one.metrics["top1"] for one in runs[D]) / len(runs[D]) for D in SIZES], "o-")
    axes.plot(list(PAPER), list(PAPER.values()), "s")
    axes.legend(["This implementation", "The paper, on CIFAR-100"])
    figure.savefig(output("figure5.png"), dpi=150)


if __name__ == "__main__":
    run(main)
