"""XLA's compiler options, which differ between its versions and change only speed and rounding."""

import platform
from typing import Any

import jax
import jax.numpy as jnp
from numpy._core._multiarray_umath import __cpu_features__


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


def cpu_has_bfloat16() -> bool:
    return bool(__cpu_features__.get("AVX512BF16"))


def onednn() -> dict[str, Any]:
    """On a CPU with bfloat16: oneDNN's products and convolutions, and the widest vectors.

    XLA's own products are slower, and its convolutions run in float32. The switches are experimental.
    """
    if jax.default_backend() != "cpu" or not cpu_has_bfloat16():
        return {}
    return supported(
        xla_cpu_experimental_onednn_custom_call=True,
        xla_cpu_experimental_ynn_fusion_type="LIBRARY_FUSION_TYPE_REDUCE",
        xla_cpu_prefer_vector_width=512,
    )


def faster_products() -> dict[str, Any]:
    """On x86, XLA's older matrix product beats YNNPACK's in float32 and float64. The switch is experimental."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return {}
    return supported(xla_cpu_experimental_ynn_fusion_type="LIBRARY_FUSION_TYPE_REDUCE")
