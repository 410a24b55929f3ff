"""What every command does around its `main`: tune the process, and turn users' errors into one line."""

import contextlib
import ctypes
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from absl import app, flags

from hcn_jax.errors import InputError
from hcn_jax.files import cache_home
from hcn_jax.tables import printable

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def tune_process() -> None:
    """Process-wide settings that a library must leave alone. Call it before importing JAX; set variables win."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if "device_count" not in os.environ.get("XLA_FLAGS", ""):
        # XLA runs many small operations on one thread, so a device for each core is much faster than one for all.
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(1 << cores.bit_length() - 1, 8)))
    # XLA aborts when one CPU device waits 40 s for another, as it does whenever a job is suspended.
    patience = (f"--xla_cpu_collective_call_{event}_timeout_seconds=1000000" for event in ("warn_stuck", "terminate"))
    os.environ["XLA_FLAGS"] = " ".join([*patience, os.environ.get("XLA_FLAGS", "")])
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_home() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if sys.platform == "linux":
        # By default glibc hands large temporaries back to the kernel, and every step pays page faults for them.
        with contextlib.suppress(AttributeError):
            mallopt = ctypes.CDLL(None).mallopt
            for setting, value in ((_M_TRIM_THRESHOLD, 2**30), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
                mallopt(setting, value)


def _parse(argv: list[str]) -> list[str]:
    try:
        return flags.FLAGS(argv)
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.')} (--help lists the flags).") from error


def run(main: Callable[[list[str]], None]) -> NoReturn:
    """Parses the flags, calls `main` with the remaining arguments, and exits."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Class names that the terminal's encoding lacks.

    def quietly(argv: list[str]) -> None:
        logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
        flags.FLAGS["verbosity"].value = -1  # Orbax logs dozens of lines for each checkpoint.
        main(argv)

    try:
        app.run(quietly, flags_parser=_parse)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (InputError, OSError, FloatingPointError) as error:
        sys.exit("error: " + printable(" ".join(str(error).splitlines())))
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        sys.exit(130)
