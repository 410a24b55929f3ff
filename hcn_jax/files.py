"""Writing files so that a reader finds either the old content or the new, never a part."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hcn_jax.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write to, which becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from error


def cache_home() -> Path:
    """Where downloads and cached features go: $HCN_CACHE, by default ~/.cache/hcn_jax."""
    return Path(os.environ.get("HCN_CACHE", "~/.cache/hcn_jax")).expanduser()
