"""Orbax checkpoints of a training state held in NumPy, so that any number of devices can resume it."""

import contextlib
import errno
import logging
import os
import shutil
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from hcn_jax.errors import InputError

logger = logging.getLogger(__name__)

_KEEP = 2
_METADATA_BYTES = 2**20


class Checkpoints:
    """A folder with a subfolder for each of the latest steps. Every process reads it; the first one writes."""

    def __init__(self, folder: Path):
        self._folder = folder.resolve()
        alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
        self._orbax = ocp.Checkpointer(handler, multiprocessing_options=alone)

    def steps(self) -> list[int]:
        """The steps saved whole, newest first. Orbax gives a folder its final name only when it is complete."""
        return sorted((int(path.name) for path in self._folder.glob("*") if path.name.isdigit()), reverse=True)

    def save(self, step: int, state: Any, progress: dict[str, Any]) -> None:
        """Saves a pytree of arrays, and JSON values, of which there must be one at least."""
        if jax.process_index():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        arrays = _by_path(state)
        # Asked first, as Orbax meets a full disk in several threads, each with a traceback of its own.
        if shutil.disk_usage(self._folder).free < sum(array.nbytes for array in arrays.values()) + _METADATA_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._folder))
        try:
            self._orbax.save(self._folder / str(step), arrays, force=True, custom_metadata=progress)
        except ValueError as error:  # TensorStore reports a full disk or quota like this.
            raise OSError(f"Could not write a checkpoint to {self._folder}. Make room, then resume.") from error
        kept = [str(saved) for saved in self.steps() if saved <= step][:_KEEP]
        for path in self._folder.iterdir():
            if path.name not in kept:
                shutil.rmtree(path, ignore_errors=True)

    def restore(self, like: Any) -> tuple[int, Any, dict[str, Any]] | None:
        """The newest readable step with its state and progress, or None where nothing has been saved."""
        for step in self.steps():
            arrays, progress = {}, {}
            with contextlib.suppress(Exception):  # Orbax has no exception type of its own for a damaged file,
                arrays = self._orbax.restore(self._folder / str(step), _by_path(like))
                progress = dict(self._orbax.metadata(self._folder / str(step)).custom_metadata)
            if progress:  # and it reads damaged metadata as empty.
                state = jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in _by_path(like)])
                return step, state, progress
            logger.warning(f"The checkpoint of step {step} in {self._folder} is damaged.")
        if self.steps():
            raise InputError(f"No checkpoint in {self._folder} can be read. Delete that folder to train anew.")
        return None


def _by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}
