"""What `experiments._command.run` does around any command."""

import os
import subprocess
import sys

import pytest


def command(body, *arguments, **variables):
    script = f"from experiments._command import *\ndef main(argv):\n    {body}\nrun(main)"
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=os.environ | variables
    )
    return result.returncode, result.stdout + result.stderr


TERMINATE = "signal.raise_signal(signal.SIGTERM)"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("raise OSError(errno.ENOSPC, 'No space', 'run/a')", 1, "error: run/a: No space. Make room"),
        ("bytes(2**60)", 1, "error: Out of memory"),
        ("logging.warning('猫\\x1b[2J')", 0, "猫\\x1b[2J"),
        (TERMINATE, 130, "Interrupted"),
        (f"try: {TERMINATE}\n    finally: raise ImportError", 130, "Interrupted"),
        (f"import time; type('Lost', (), dict(__del__=lambda _: {TERMINATE}))(); time.sleep(5)", 130, "Interrupted"),
    ],
)
def test_faults_and_signals_end_in_one_line(body, status, message):
    ended, printed = command(body)
    assert (ended, len(printed.splitlines())) == (status, 1)
    assert printed.startswith(message)


def test_a_fault_of_the_program_keeps_its_traceback():
    assert "Traceback" in command("1 / 0")[1]


def test_a_flag_may_start_at_the_home_folder():
    assert command("print(flags.FLAGS.log_dir)", "--log_dir=~/runs", HOME="/home/ada") == (0, "/home/ada/runs\n")


def test_a_compiled_program_that_was_cut_short_is_replaced(tmp_path):
    body = "import jax; print(jax.jit(abs)(-3))"
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command(body, **cache, JAX_PLATFORMS="cpu")
    (program,) = tmp_path.iterdir()
    os.truncate(program, 100)
    assert command(body, **cache, JAX_PLATFORMS="cpu") == (0, "3\n")
    assert program.stat().st_size > 100
