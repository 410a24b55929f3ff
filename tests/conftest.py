import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=1000)  # --hypothesis-profile=long
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def environment(tmp_path_factory):
    """A private cache, one precision on all machines, and this checkout for subprocesses, installed or not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HCN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HCN_PRECISION", "float32")
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        yield
