"""What every command does around its `main`: tune the process, and turn errors and signals into one line."""

import contextlib
import ctypes
import errno
import io
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from absl import app, flags

from hcn_jax.errors import InputError
from hcn_jax.files import cache_home
from hcn_jax.tables import printable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8
_INTERRUPTED = "Interrupted. Finished work is kept; repeat the command to go on."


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
            mallopt(_M_TRIM_THRESHOLD, -1)
            mallopt(_M_ARENA_MAX, 1)
            # Blocks above 2 GB still go back, as a fragmented heap would hold them twice. Older versions refuse that.
            if not mallopt(_M_MMAP_THRESHOLD, 2**31 - 1):
                mallopt(_M_MMAP_MAX, 0)


def run(main: Callable[[list[str]], None]) -> NoReturn:
    """Parses the flags, calls `main` with the remaining arguments, and exits."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Class names that the terminal's encoding lacks.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's, at half of the limit that is stated.
    _mend_compiled_cache()
    interrupted = _interrupt_on_signals()

    def quietly(argv: list[str]) -> None:
        handler = logging.StreamHandler()
        handler.setFormatter(_PlainText())
        logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
        flags.FLAGS["verbosity"].value = -1  # Orbax logs dozens of lines for each checkpoint,
        logging.getLogger("absl").disabled = True  # and the traceback of each error that it also raises.
        main(argv)

    try:
        app.run(quietly, flags_parser=_parse)
    except BrokenPipeError:
        _stop(1, "")
    except KeyboardInterrupt as interrupt:
        _stop(130, str(interrupt) or _INTERRUPTED)
    except Exception as error:
        if interrupted.is_set():  # Libraries wrap an interrupt in errors of their own.
            _stop(130, _INTERRUPTED)
        if (message := _explanation(error)) is None:
            raise
        _stop(1, "error: " + printable(" ".join(message.splitlines())))


def refuse_arguments(argv: list[str], usage: str) -> None:
    """For a command that takes only flags."""
    if argv[1:]:
        raise InputError(f"Unexpected argument {argv[1]!r}. Usage: {usage}")


def _parse(argv: list[str]) -> list[str]:
    # A shell expands "--workdir ~/run", but not "--workdir=~/run".
    argv = [re.sub(r"^(--\w+=)~(?=/|$)", lambda flag: f"{flag[1]}{Path.home()}", word) for word in argv]
    if empty := next((word for word in argv if re.fullmatch(r"--\w+=", word)), None):
        raise InputError(f"{empty} has no value. Give one, or leave the flag out.")
    try:
        arguments = flags.FLAGS(argv)
    except SystemExit:  # absl has shown the help, which it counts as a failure.
        sys.exit(0)
    except (flags.Error, UnicodeError) as error:
        raise InputError(f"{str(error).rstrip('.')} (--help lists the flags).") from error
    for name, value in flags.FLAGS.flag_values_dict().items():
        if isinstance(value, int) and value >= 2**32:  # JAX would overflow, or wait for ever for the memory.
            raise InputError(f"--{name} must be below {2**32:,}, not {value:,}.")
    return arguments


def _explanation(error: Exception) -> str | None:
    """What to tell the user, or None for what is a fault of this program."""
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return f"{place}{error.strerror}. {'Make room, then repeat the command.' if full else 'Check the path.'}"
    if isinstance(error, InputError | OSError | FloatingPointError) or str(error).startswith("Symlink loop"):
        return str(error)
    if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
        return "Out of memory. For training, lower --batch_size, --image_size or --num_attributes, or set --accumulate."
    return None


def _stop(status: int, message: str) -> NoReturn:
    """Exits at once. An ordinary exit would wait for threads that are still compiling, or crash in them."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, message and message + "\n")):
        with contextlib.suppress(OSError):
            print(text, end="", file=stream, flush=True)
    os._exit(status)


def _interrupt_on_signals() -> threading.Event:
    """Makes SIGTERM act as Ctrl-C does. The event says whether either has come."""
    interrupted, report = threading.Event(), sys.unraisablehook

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    def repeat_if_lost(unraisable: Any) -> None:
        """Python drops what is raised in a finalizer, or in the callback that JAX gives the garbage collector."""
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGTERM]).start()
        elif str(unraisable.exc_value) != "Event loop is closed":  # TensorStore, after Orbax has raised its error.
            report(unraisable)

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    sys.unraisablehook = repeat_if_lost
    return interrupted


def _mend_compiled_cache() -> None:
    """JAX never replaces a compiled program that a kill or a full disk cut short; it only warns of it at each use."""
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *where: Any, **more: Any) -> None:
        if not (damaged := re.match(r"Error \w+ persistent compilation cache entry for '(\w+)'", str(message))):
            return show(message, *where, **more)
        with contextlib.suppress(OSError):
            for path in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob(f"{damaged[1]}-*-cache"):
                path.unlink()

    warnings.showwarning = delete_or_show


class _PlainText(logging.Formatter):
    """Warnings quote users' names and paths, which must not steer the terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(record.message)
