"""What the paper's experiments share: their flags, their training runs, and the form of their tables."""

import hashlib
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from absl import flags

from hcn_jax.tables import write_csv
from hcn_jax.training.config import configure

if TYPE_CHECKING:
    from hcn_jax.data.dataset import Dataset
    from hcn_jax.training.model import Model

DATASET = flags.DEFINE_string("dataset", "cifar100", "As for `hcn train`.")
_PASSED_ON = [
    *(flags.DEFINE_string(name, None, "As for `hcn train`.") for name in ("data_dir", "hierarchy")),
    *(
        flags.DEFINE_integer(name, None, "As for `hcn train`.")
        for name in ("epochs", "image_size", "batch_size", "num_attributes")
    ),
]
SEEDS = flags.DEFINE_integer("seeds", 1, "Repeat each training run with this many seeds.")
WORKDIR = flags.DEFINE_string("workdir", "runs/paper", "Holds the tables, and the runs, which the scripts share.")

BASELINE = (1, 0, 0, 0, 0)  # The loss weights of a plain classifier.


class Run(NamedTuple):
    model: "Model"
    metrics: dict[str, Any]
    folder: Path

    def dataset(self) -> "Dataset":
        from hcn_jax.training.inputs import reload_dataset

        return reload_dataset(self.folder, self.model.hierarchy)


def trained(**settings: Any) -> list[Run]:
    """A run with the paper head for each seed. One that exists already is reused, and one cut short is resumed."""
    from hcn_jax.training.run import read_metrics
    from hcn_jax.workflow import train

    common = {"head": "paper"} | {flag.name: flag.value for flag in _PASSED_ON}
    runs = []
    for seed in range(SEEDS.value):
        config = configure(DATASET.value, **common | settings, seed=seed)
        folder = Path(
            WORKDIR.value, f"{Path(config.dataset).stem}-{hashlib.sha256(repr(config).encode()).hexdigest()[:8]}"
        )
        runs.append(Run(train(config, folder), read_metrics(folder), folder))
    return runs


def spread(values: Iterable[float], scale: float = 1, digits: int = 1) -> str:
    """The mean, with the standard deviation where there are several values."""
    scaled = [scale * value for value in values]
    deviation = f" ± {statistics.stdev(scaled):.{digits}f}" if len(scaled) > 1 else ""
    return f"{statistics.mean(scaled):.{digits}f}{deviation}"


def percent(runs: Sequence[Run], metric: str) -> str:
    return spread((run.metrics[metric] for run in runs), 100)


def output(name: str) -> Path:
    return Path(WORKDIR.value, f"{Path(DATASET.value).stem}-{name}")


def publish(name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Writes a table as CSV and prints it as Markdown."""
    write_csv(output(f"{name}.csv"), header, rows)
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
