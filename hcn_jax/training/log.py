"""Training curves for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from tensorboardX import SummaryWriter


@contextmanager
def open_log(workdir: Path, stage: str, done: int = 0) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that logs a record of the history. What an earlier attempt logged after `done` is hidden."""
    folder = str(workdir.resolve() / "logs" / stage)
    with SummaryWriter(folder, purge_step=done + 1, flush_secs=10, write_to_disk=jax.process_index() == 0) as writer:

        def log(record: dict[str, Any]) -> None:
            for name in record.keys() - {"stage", "step"}:
                writer.add_scalar(name, record[name], record["step"])

        yield log
