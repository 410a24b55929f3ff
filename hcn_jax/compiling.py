"""XLA's compiler options, which differ between its versions and change speed, not results."""

import platform
from typing import Any

import jax
import jax.numpy as jnp


def supported(**options: Any) -> dict[str, Any]:
    """The options, for `jax.jit`, if this XLA takes them; else none.

    >>> supported(xla_backend_optimization_level=1), supported(xla_no_such_option=1)
    ({'xla_backend_optimization_level': 1}, {})
    """
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(0.0).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def faster_products() -> dict[str, Any]:
    """On x86, XLA's older matrix product beats YNNPACK's in float32 and float64. The switch is experimental."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return {}
    return supported(xla_cpu_experimental_ynn_fusion_type="LIBRARY_FUSION_TYPE_REDUCE")
