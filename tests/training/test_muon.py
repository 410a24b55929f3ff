import jax
import numpy as np
import optax
import pytest
from optax.contrib import MuonDimensionNumbers, scale_by_muon

from hcn_jax.training import muon


@pytest.mark.parametrize("devices", [1, 3, 4])
def test_any_number_of_devices_gives_optaxs_directions(monkeypatch, devices):
    monkeypatch.setattr(muon, "_WORTH_SHARING", 100)
    rng = np.random.default_rng(0)
    shapes = {"tall": (3, 3, 4, 8), "wide": (6, 20), "small": (8, 4)}
    steps = [{name: rng.standard_normal(shape, "f") for name, shape in shapes.items()} for _ in range(2)]
    axes = {name: MuonDimensionNumbers(tuple(range(len(shape) - 1)), -1) for name, shape in shapes.items()}

    def two_steps(optimizer):
        return optimizer.update(steps[1], optimizer.update(steps[0], optimizer.init(steps[0]))[1])

    shared = jax.pmap(lambda _: two_steps(muon.muon(0.8, "float32", "i")), "i", devices=jax.devices("cpu")[:devices])
    with jax.default_matmul_precision("highest"):
        found = jax.device_get(shared(np.zeros(devices)))
        expected = jax.jit(lambda: two_steps(scale_by_muon(beta=0.8, weight_dimension_numbers=axes)))()
    for device in range(devices):
        assert optax.tree.allclose(jax.tree.map(lambda x: x[device], found), expected, atol=1e-4)  # noqa: B023
