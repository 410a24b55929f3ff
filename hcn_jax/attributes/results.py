"""Tables 6 and 11, as means and spreads over splits."""

from pathlib import Path

import numpy as np

from hcn_jax.attributes.groups import Vocabulary
from hcn_jax.attributes.protocol import Trial
from hcn_jax.files import write_json
from hcn_jax.tables import write_csv

FILES = ("results.json", "average_precision.csv")
_HEADINGS = {
    "unseen": "mAP unseen",
    "hard-seen": "mAP hard-seen",
    "all-seen": "mAP all-seen",
    "zero-shot": "DAP accuracy",
    "classes": "NMI classes",
    "families": "NMI families",
    "named part": "weight on named part",
}


def collect(trials: list[Trial]) -> dict[str, dict[str, list[float]]]:
    """Every split's value, by method and measure, for those that all splits have."""
    return {
        method: {
            measure: [trial.measures[method][measure] for trial in trials]
            for measure in measures
            if all(measure in trial.measures.get(method, ()) for trial in trials)
        }
        for method, measures in trials[0].measures.items()
    }


def markdown_table(results: dict[str, dict[str, list[float]]]) -> str:
    """The mean and standard deviation over splits, in percent. The last row pairs two methods split by split.

    >>> print(markdown_table({"standard": {"unseen": [0.2, 0.4]}, "proposed": {"unseen": [0.25, 0.45]}}))
    | percent             | mAP unseen  |
    | ------------------- | ----------- |
    | standard            | 30.0 ± 14.1 |
    | proposed            | 35.0 ± 14.1 |
    | proposed - standard | 5.0 ± 0.0   |
    """
    measures = [measure for measure in _HEADINGS if measure in results["proposed"]]
    gains = {name: np.subtract(results["proposed"][name], results["standard"][name]).tolist() for name in measures}
    lines = [["percent", *(_HEADINGS[measure] for measure in measures)]]
    for method, values in (results | {"proposed - standard": gains}).items():
        lines.append([method, *(_summary(values.get(measure, [])) for measure in measures)])
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_results(folder: Path, trials: list[Trial], vocabulary: Vocabulary) -> None:
    """Writes every split's measures and lambdas, and every attribute's average precision."""
    fits = [
        {
            method: {
                "lambda": float(fit.lam),
                "nonzero": float((fit.weights != 0).mean()),
                "converged": bool(fit.converged),
            }
            for method, fit in trial.solutions.items()
        }
        for trial in trials
    ]
    write_json(folder / FILES[0], {"measures": collect(trials), "fits": fits})
    rows = (
        [name, vocabulary.group_names[group], split, method, test_set, round(float(precision), 5)]
        for split, trial in enumerate(trials)
        for method, test_sets in trial.precisions.items()
        for test_set, precisions in test_sets.items()
        for name, group, precision in zip(vocabulary.names, vocabulary.groups, precisions)
        if not np.isnan(precision)
    )
    write_csv(folder / FILES[1], ["attribute", "group", "split", "method", "test set", "average precision"], rows)


def _summary(values: list[float]) -> str:
    if not values:
        return ""
    return f"{100 * np.mean(values):.1f}" + (f" ± {100 * np.std(values, ddof=1):.1f}" if values[1:] else "")
