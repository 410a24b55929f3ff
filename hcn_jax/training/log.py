"""Training curves for TensorBoard."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import jax


@contextmanager
def open_log(workdir: Path, stage: str, done: int = 0) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that logs a record of the history. What an earlier attempt logged after `done` is hidden."""
    if jax.process_index():
        yield lambda record: None
        return
    # Not SummaryWriter: on a full disk its thread dies, and training then waits for ever on its queue.
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.summary_pb2 import Summary

    folder = workdir.resolve() / "logs" / stage
    folder.mkdir(parents=True, exist_ok=True)
    with closing(EventsWriter(str(folder / "events"))) as writer:
        writer.write_event(Event(step=done + 1, session_log=SessionLog(status=SessionLog.START)))

        def log(record: dict[str, Any]) -> None:
            values = [Summary.Value(tag=name, simple_value=record[name]) for name in record.keys() - {"stage", "step"}]
            writer.write_event(Event(wall_time=time.time(), step=record["step"], summary=Summary(value=values)))
            writer.flush()

        yield log
