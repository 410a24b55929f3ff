import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hcn_jax import sparsity
from hcn_jax.errors import InputError

GROUPS = np.array([0, 0, 1, 1, 1, 2])
STRENGTH = 0.3
rng = np.random.default_rng(0)
A = (rng.normal(size=(40, 8)) + rng.normal(size=(40, 1))) * np.geomspace(0.3, 2, 8)
B = (A @ (rng.normal(size=(8, 6)) * (rng.random((8, 1)) < 0.6)) + rng.normal(size=(40, 6))) * [0.3, 2, 1, 0.2, 1, 1]
STEP = 40 / np.linalg.norm(A, 2) ** 2


def loss(w):
    return ((A @ w - B) ** 2).sum() / 80


def run(optimizer, steps, params=None, loss=loss):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    params = jnp.ones((8, 6)) if params is None else params
    return jax.device_get(jax.lax.scan(step, (params, optimizer.init(params)), length=steps)[0][0])


def block_descent(groups=GROUPS, nonnegative=False):
    """The optimum by another method: exact minimisation over one block at a time."""
    w = np.zeros((8, 6))
    for d in list(range(8)) * 500:
        w[d] = 0
        pull = A[:, d] @ (B - A @ w) / 40
        pull = np.maximum(pull, 0) if nonnegative else pull
        norms = np.sqrt(np.bincount(groups, pull**2))[groups]
        w[d] = pull * (1 - STRENGTH / np.maximum(norms, STRENGTH)) / np.mean(A[:, d] ** 2)
    return w


def assert_optimal(w, optimum, atol=1e-3):
    assert 0 < (optimum == 0).mean() < 1
    np.testing.assert_array_equal(w == 0, optimum == 0)
    np.testing.assert_allclose(w, optimum, atol=atol)


OPTIMIZERS = {
    "plain": lambda penalty: sparsity.proximal_gradient(STEP, penalty),
    "accelerated": lambda penalty: sparsity.accelerated_proximal_gradient(STEP, penalty),
    "momentum": lambda penalty: sparsity.proximal(optax.sgd(STEP, 0.9), penalty),
    "adam": lambda penalty: sparsity.proximal(
        optax.adam(optax.warmup_cosine_decay_schedule(0, 0.03, 9, 3000)), penalty
    ),
    "rmsprop": lambda penalty: sparsity.proximal(optax.rmsprop(optax.cosine_decay_schedule(0.01, 3000)), penalty),
    "adagrad": lambda penalty: sparsity.proximal(optax.adagrad(0.5), penalty),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_reaches_the_optimum_with_its_exact_zeros(name):
    assert_optimal(run(OPTIMIZERS[name](sparsity.semantic_groups(STRENGTH, GROUPS)), 3000), block_descent())


@pytest.mark.parametrize(
    ("penalty", "groups", "nonnegative"),
    [
        (sparsity.lasso(STRENGTH), np.arange(6), False),
        (sparsity.all_sharing(STRENGTH), np.zeros(6, int), False),
        (sparsity.semantic_groups(STRENGTH, GROUPS, nonnegative=True), GROUPS, True),
    ],
)
def test_adam_reaches_the_optimum_of_other_penalties(penalty, groups, nonnegative):
    assert_optimal(run(OPTIMIZERS["adam"](penalty), 3000), block_descent(groups, nonnegative))


def test_acceleration_accelerates():
    penalty, optimum = sparsity.semantic_groups(STRENGTH, GROUPS), block_descent()
    plain, fast = (abs(run(OPTIMIZERS[name](penalty), 100) - optimum).max() for name in ("plain", "accelerated"))
    assert fast < plain / 10


def test_wrapping_plain_sgd_is_proximal_gradient():
    penalty = sparsity.semantic_groups(STRENGTH, GROUPS)
    wrapped = run(sparsity.proximal(optax.sgd(STEP), penalty), 7)
    np.testing.assert_allclose(wrapped, run(OPTIMIZERS["plain"](penalty), 7), atol=1e-5)


def test_at_most_k_finds_a_planted_support_under_adam():
    truth = np.zeros((8, 6))
    truth[np.arange(8), np.arange(8) % 6], truth[np.arange(8), (np.arange(8) + 3) % 6] = 2, 1
    optimizer = OPTIMIZERS["adam"](sparsity.at_most_k(2, nonnegative=True))
    assert_optimal(run(optimizer, 3000, jnp.zeros((8, 6)), lambda w: ((w - truth) ** 2).sum()), truth)


@pytest.mark.parametrize("make", [sparsity.proximal_gradient, sparsity.accelerated_proximal_gradient])
def test_composes_with_chain_masked_multi_transform_and_schedules(make):
    shrink = make(optax.piecewise_constant_schedule(0.5, {0: 0.5}), sparsity.lasso(1.0))
    by_label = optax.multi_transform(
        {"w": optax.masked(shrink, {"w": [True, False], "b": False}), "b": optax.sgd(1)}, {"w": "w", "b": "b"}
    )
    params = {"w": [jnp.array([4.25, 0.125]), jnp.array([0.25])], "b": jnp.array(0.25)}
    result = run(optax.chain(optax.clip(1.0), by_label), 1, params, lambda p: 9 * p["w"][0].sum() + p["b"] / 8)
    assert jax.tree.map(np.ndarray.tolist, result) == {"w": [[3.75, 0.0], [0.25]], "b": 0.125}


def test_pmap_over_shards_of_the_rows_matches_one_device():
    optimizer = OPTIMIZERS["momentum"](sparsity.semantic_groups(STRENGTH, GROUPS))

    def train(a, b):
        w = jnp.ones((8, 6))
        state = optimizer.init(w)
        for _ in range(3):
            updates, state = optimizer.update(jax.lax.pmean(a.T @ (a @ w - b) / 20, "shard"), state, w)
            w = optax.apply_updates(w, updates)
        return w

    sharded = jax.pmap(train, "shard")(A.reshape(2, 20, 8), B.reshape(2, 20, 6))
    np.testing.assert_allclose(np.asarray(sharded)[1], run(optimizer, 3), atol=1e-5)


@pytest.mark.parametrize("name", ["plain", "accelerated", "adam"])
def test_keeps_the_dtype_and_needs_params(name):
    optimizer, w = OPTIMIZERS[name](sparsity.lasso(np.float32(1))), jnp.ones(3, jnp.bfloat16)
    assert jax.eval_shape(optimizer.update, w, optimizer.init(w), w)[0].dtype == jnp.bfloat16
    with pytest.raises(InputError, match="needs the parameters"):
        optimizer.update(w, optimizer.init(w))


def test_smoothing_agrees_with_the_exact_method_on_disjoint_groups():
    w = run(sparsity.smoothing_proximal_gradient(STEP, STRENGTH, GROUPS, smoothing=1e-4), 3000)
    np.testing.assert_allclose(w, block_descent(), atol=3e-3)


@pytest.mark.parametrize("l1", [0.0, 0.1])
def test_smoothing_reaches_the_optimum_of_overlapping_groups(l1):
    members, smoothing = [[0, 1, 2], [2, 3], [3, 4, 5], [0, 5]], 1e-4
    blocks = [(STRENGTH, columns) for columns in members] + [(l1, [m]) for m in range(6)]

    def objective(w):
        return loss(w) + sum(strength * np.linalg.norm(w[:, columns], axis=1).sum() for strength, columns in blocks)

    reference = np.ones((8, 6))
    for _ in range(500):  # Iteratively reweighted least squares.
        stiffness = np.zeros((8, 6))
        for strength, columns in blocks:
            stiffness[:, columns] += strength / (np.linalg.norm(reference[:, columns], axis=1, keepdims=True) + 1e-12)
        reference = np.stack([np.linalg.solve(A.T @ A + 40 * np.diag(k), A.T @ b) for k, b in zip(stiffness.T, B.T)], 1)

    w = run(sparsity.smoothing_proximal_gradient(STEP, STRENGTH, members, smoothing=smoothing, l1=l1), 4000)
    assert abs(objective(w) - objective(reference)) < 8 * len(members) * smoothing / 2
    assert (w == 0).any() == (l1 > 0)
