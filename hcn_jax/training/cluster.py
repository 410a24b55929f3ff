"""Training as several processes, on one host or many."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from hcn_jax.errors import InputError

_FINISH_SECONDS = 24 * 3600  # The others wait while the first process evaluates and writes the report.


@contextmanager
def joined(distributed: bool) -> Iterator[bool]:
    """Joins the job's other processes if `distributed`, and yields whether this is the first.

    JAX finds them by itself under Slurm, Open MPI, Kubernetes and on TPU pods. Elsewhere set JAX_COORDINATOR_ADDRESS,
    JAX_NUM_PROCESSES and JAX_PROCESS_ID.
    """
    if not distributed:
        yield True
        return
    count, index = (os.environ.get(name) for name in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID"))
    # This service would swallow SIGTERM; the loop already saves and stops all processes at one step.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None,
            process_id=int(index) if index else None,
            shutdown_timeout_seconds=_FINISH_SECONDS,
        )
    except ValueError as error:
        variables = "JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID"
        raise InputError(f"--distributed found no cluster ({error}). Launch with srun, or set {variables}.") from error
    try:
        yield jax.process_index() == 0
    except KeyboardInterrupt as interrupt:
        if interrupt.args:  # The loop stopped all processes at one step. They leave together, once the first has saved.
            jax.distributed.shutdown()
        raise
    except Exception as error:
        # An ordinary exit would wait for the other processes, which are either gone or waiting for this one.
        cause = str(error).strip().partition("\n")[0]
        print(
            f"error: process {jax.process_index()} ends the job; the same command resumes it. {cause}", file=sys.stderr
        )
        os._exit(1)
