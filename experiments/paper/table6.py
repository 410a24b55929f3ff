"""Table 6 and Figure 11: the directions of the training images of ten classes, and of the prototypes."""

import numpy as np

from experiments._command import run
from experiments.paper._study import output, publish, trained
from hcn_jax.explain.agreement import cosine_distances, plane_angles

PAPER = (0.7300, 0.7530, 0.7443, 0.7475, 0.7505, 0.7524, 0.7535, 0.8340)  # On ILSVRC.


def main(_: list[str]) -> None:
    from matplotlib.figure import Figure

    first = trained()[0]
    model, train, inner = first.model, first.dataset().train, first.model.hierarchy.num_inner
    chosen = np.random.default_rng(0).permutation(model.hierarchy.num_leaves)[:10]
    sample = train.take(np.concatenate([np.flatnonzero(train.labels == inner + leaf)[:300] for leaf in chosen]))
    attributes, classes = model.activations(sample.images).values, sample.labels - inner
    prototypes = model.hierarchy.matrix.T[inner:] @ model.criteria
    found = cosine_distances(attributes, classes, prototypes)
    publish(
        "table6",
        ("", *found),
        [("Paper", *PAPER[: len(found) - 1], PAPER[-1]), ("Ours", *(f"{x:.4f}" for x in found.values()))],
    )

    images, stars = np.split(plane_angles(np.vstack([attributes, prototypes[chosen]])), [len(attributes)])
    figure = Figure((7, 5), layout="constrained")
    axes = figure.add_subplot(projection="polar", xticks=[], yticks=[])
    for ring, leaf in enumerate(chosen):
        angles, title = images[classes == leaf], model.hierarchy.titles[inner + leaf]
        axes.scatter(angles, np.full(len(angles), ring + 3), 6, f"C{ring}", alpha=0.4, label=title)
        axes.scatter(stars[ring], ring + 3, 160, f"C{ring}", marker="*", edgecolors="black")
    figure.legend(loc="outside right center")
    figure.savefig(output("figure11.png"), dpi=150)


if __name__ == "__main__":
    run(main)
