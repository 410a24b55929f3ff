"""Writing files so that a reader finds either the old content or the new, never a part."""

import functools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hcn_jax.errors import InputError

_PARTIAL = ".partial-hcn-"
_GRACE_SECONDS = 1  # A writer makes its scratch folder a moment before it can lock it.


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path for a new file or folder, which becomes `path` if the block ends without an error."""
    try:
        with scratch_folder(path.parent) as folder:
            yield (scratch := folder / f"new{path.suffix}")
            publish(scratch, path)
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder for unfinished files. If its process is killed, the next one to write in `parent` deletes it."""
    parent.mkdir(parents=True, exist_ok=True)
    _delete_abandoned(parent.absolute())
    with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=parent) as folder, _lock(Path(folder)):
        yield Path(folder)


def publish(scratch: Path, path: Path) -> None:
    """Moves a finished file or folder out of a `scratch_folder`, in one step."""
    if scratch.is_file():
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch.replace(path)


def _lock(folder: Path) -> Any:
    """Held for as long as the folder's writer lives. Entering it fails at once with a TimeoutError if it is taken."""
    import filelock

    return filelock.FileLock(folder / "lock", timeout=0)


@functools.lru_cache(1024)  # Once, as one command can write thousands of files to a folder.
def _delete_abandoned(folder: Path) -> None:
    for partial in folder.glob(f"{_PARTIAL}*"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _GRACE_SECONDS:
                with _lock(partial):
                    pass
                shutil.rmtree(partial)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        text = json.dumps(value, indent=1, ensure_ascii=False) + "\n"
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")  # A path need not be Unicode.


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}). Copy it again.") from error


def cache_home() -> Path:
    """Where downloads and cached features go: $HCN_CACHE, by default ~/.cache/hcn_jax."""
    return Path(os.environ.get("HCN_CACHE", "~/.cache/hcn_jax")).expanduser()
