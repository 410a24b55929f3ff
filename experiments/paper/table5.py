"""Table 5: a linear SVM on 25 labelled, predicted, learned or DBC attributes, and on their combinations.

CUB's 25 most evenly split attributes stand in for ImageNet-150K's. --dataset is a folder of CUB's images by class.
"""

from pathlib import Path

import numpy as np
from absl import flags

from experiments._command import run
from experiments.paper._study import publish, trained
from hcn_jax.data.cub import read_cub, read_cub_attributes

CUB = flags.DEFINE_string("cub", None, "The CUB_200_2011 folder, for the attribute labels.", required=True)
PAPER = {"Labelled": 10.35, "Learned": 59.60, "Predicted": 6.85, "DBC": 31.70}
PAPER |= {"Learned and labelled": 61.55, "Learned and predicted": 26.35}
COUNT = 25


def main(_: list[str]) -> None:
    from sklearn.model_selection import GridSearchCV
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    from hcn_jax.attributes.binary_codes import fit_binary_codes
    from hcn_jax.sparsity import solve

    first, cub = trained(num_attributes=COUNT)[0], read_cub(Path(CUB.value))
    dataset, rows = first.dataset(), {Path(path).name: row for row, path in enumerate(cub.paths)}
    splits, seen = (dataset.train, dataset.test), len(dataset.train)
    classes = np.concatenate([split.labels for split in splits])
    labels = read_cub_attributes(cub)[1][
        [rows[Path(path).name] for split in splits for path in np.asarray(split.paths)]
    ]
    labels = labels[:, np.argsort(np.abs(labels[:seen].mean(0) - 0.5))[:COUNT]]
    pooled = np.concatenate([first.model.mean_features(split.images) for split in splits])
    pooled = StandardScaler().fit(pooled[:seen]).transform(pooled)

    predictor = solve(pooled[:seen], labels[:seen], np.arange(COUNT), lam=100, ridge=True)
    inputs = {
        "Labelled": labels,
        "Learned": np.concatenate([first.model.activations(split.images).values for split in splits]),
        "Predicted": predictor.scores(pooled),
        "DBC": fit_binary_codes(pooled[:seen], classes[:seen], COUNT)(pooled),
    }
    inputs |= {
        f"Learned and {name.lower()}": np.hstack([inputs["Learned"], inputs[name]])
        for name in ("Labelled", "Predicted")
    }

    def accuracy(X: np.ndarray) -> str:
        X = StandardScaler().fit(X[:seen]).transform(X)
        svm = GridSearchCV(LinearSVC(), {"C": [0.01, 0.1, 1]}, cv=3).fit(X[:seen], classes[:seen])
        return f"{100 * svm.score(X[seen:], classes[seen:]):.1f}"

    publish(
        "table5",
        ("Attributes", "Paper top-1", "Top-1"),
        [(name, PAPER[name], accuracy(inputs[name])) for name in PAPER],
    )


if __name__ == "__main__":
    run(main)
