"""Spreading work over devices, and choosing layers and precision for them."""

import logging
import os
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hcn_jax.compiling import cpu_has_bfloat16, onednn
from hcn_jax.errors import InputError
from hcn_jax.model.backbones import build_backbone
from hcn_jax.model.network import HCN
from hcn_jax.model.paper_head import PaperHead

AXIS = "batch"
_LARGE_HEAD = 2**24


def fast_precision() -> np.dtype:
    """bfloat16 where the hardware multiplies in it, else float32. $HCN_PRECISION overrides that."""
    native = jax.default_backend() != "cpu" or cpu_has_bfloat16()
    chosen = os.environ.get("HCN_PRECISION") or ("bfloat16" if native else "float32")
    if chosen not in ("float32", "bfloat16"):
        raise InputError(f"HCN_PRECISION must be float32 or bfloat16, not {chosen!r}.")
    return jnp.dtype(chosen)


def tuned_settings() -> dict[str, Any]:
    """The `Backbone` fields that are fastest on this machine."""
    return {"fast": jax.default_backend() == "cpu", "dtype": fast_precision()}


def mixed_precision_options(backbone: Any) -> dict[str, Any]:
    """The compiler's, for a backbone in bfloat16. oneDNN would round a transformer's running sum of tokens to that."""
    return onednn() if backbone.dtype == jnp.bfloat16 and not backbone.is_transformer else {}


def training_network(architecture: str, head: nn.Module) -> HCN:
    """The network for a step that is mapped over `AXIS`, with this machine's fastest layers and precision."""
    if isinstance(head, PaperHead):
        head = head.clone(dtype=fast_precision(), axis_name=AXIS)
    return HCN(build_backbone(architecture, axis_name=AXIS, **tuned_settings()), head)


def training_devices(batch_size: int, head_size: int = 0) -> list[jax.Device]:
    """All processes' devices, in process order: as many from each as divide the batch evenly.

    CPU devices share one memory, and each holds a head with its gradients. A head of many parameters gets at most two.
    """
    processes = jax.process_count()
    if batch_size % processes:
        raise InputError(f"A batch of {batch_size} cannot be split over {processes} processes. Change --batch_size.")
    on_cpu, available = jax.default_backend() == "cpu", jax.local_device_count()
    most = min(available, 2) if on_cpu and head_size > _LARGE_HEAD else available
    count = max(n for n in range(1, most + 1) if batch_size // processes % n == 0)
    if count < available and not on_cpu:
        logging.warning("Training on %d of %d devices, which divide the batch evenly.", count, available)
    return [device for process in range(processes) for device in jax.local_devices(process)[:count]]


def mapped_step(step: Callable[..., Any], network: HCN, devices: list[jax.Device]) -> Callable[..., Any]:
    """`jax.pmap` over `AXIS` of a step of `network`, for arguments of fixed shapes. It uses up the first one."""
    mapped = jax.pmap(step, AXIS, devices=devices, donate_argnums=0)
    options = mixed_precision_options(network.backbone)
    if not options or jax.process_count() > 1:  # Only a pmap compiled ahead takes options, and that needs one process.
        return mapped
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        compiled = compiled or mapped.lower(*arguments).compile(options)
        return compiled(*arguments)

    return call


def replicate(tree: Any, devices: list[jax.Device]) -> Any:
    """A copy of each array on each device, stacked as `jax.pmap` takes them."""
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh(np.array(devices), (AXIS,)), jax.P(AXIS))

    def copies(array: Any) -> jax.Array:
        shards = [jax.device_put(np.asarray(array)[None], device) for device in devices]
        return jax.make_array_from_single_device_arrays((len(devices), *np.shape(array)), sharding, shards)

    return jax.tree.map(copies, tree)


def unreplicate(tree: Any) -> Any:
    """The first device's copy of each array, in NumPy."""
    return jax.tree.map(lambda array: np.array(array.addressable_shards[0].data).reshape(array.shape[1:]), tree)
