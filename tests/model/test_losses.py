"""The losses against a loop-by-loop reading of the paper's equations."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax.hierarchy import Hierarchy, ilsvrc
from hcn_jax.model import Classifier, LossWeights, hcn_loss, lower_stream, prototypes
from hcn_jax.model.losses import inner_loss, leaf_loss

# "tabby" has two parents and reaches the root by two paths; "stone" is a leaf right under the root.
EDGES = [
    ("animal", "thing"),
    ("pet", "thing"),
    ("stone", "thing"),
    ("feline", "animal"),
    ("cat", "feline"),
    ("cat", "pet"),
    ("tiger", "feline"),
    ("tabby", "cat"),
    ("tabby", "pet"),
    ("manx", "cat"),
    ("goldfish", "pet"),
]
DAG = Hierarchy.from_edges(EDGES)
N, D, B = DAG.num_nodes, 6, 8
WEIGHTS = LossWeights(0.6, 0.25, 0.1, 0.05, 0.7)


def is_above(upper, lower, edges=EDGES):
    return upper == lower or any(is_above(upper, parent, edges) for child, parent in edges if child == lower)


def example(seed=0):
    rng = np.random.default_rng(seed)
    a, unconstrained, W, b = (rng.normal(size=shape).astype("f") for shape in [(B, D), (N, D), (D, N), (N,)])
    return a, unconstrained, W, b, rng.integers(DAG.num_inner, N, B), rng.uniform(0, 2, B).astype("f")


def by_loops(a, unconstrained, W, b, labels, example_weights):
    names = DAG.names
    leaves = [i for i in range(N) if all(parent != names[i] for _, parent in EDGES)]
    inner = [i for i in range(N) if i not in leaves]
    P = np.zeros((N, D))
    for i, j, k in np.ndindex(N, N, D):
        if is_above(names[j], names[i]):
            P[i, k] += max(unconstrained[j, k], 0.1 * unconstrained[j, k])

    def score(v, j):
        return sum(v[k] * float(W[k, j]) for k in range(D)) + b[j]

    def leaf(v, y):
        return -math.log(math.exp(score(v, y)) / sum(math.exp(score(v, j)) for j in leaves))

    def path(v, y):
        signs = {j: 1 if is_above(names[j], names[y]) else -1 for j in inner}
        return -sum(math.log(1 / (1 + math.exp(-sign * score(v, j)))) for j, sign in signs.items())

    def apart(v, y):
        return sum((v[k] / math.hypot(*v) - P[y, k] / math.hypot(*P[y])) ** 2 for k in range(D))

    def over_images(term):
        return sum(float(example_weights[q]) * term(a[q], labels[q]) for q in range(B)) / B

    return {
        "image_leaf": over_images(leaf),
        "prototype_leaf": sum(leaf(P[i], i) for i in leaves) / len(leaves),
        "image_inner": over_images(path),
        "prototype_inner": sum(path(P[i], i) for i in range(N)) / N,
        "consistency": over_images(apart),
    }


def loss(a, unconstrained, W, b, labels, example_weights):
    return hcn_loss(a, lower_stream(unconstrained, DAG), Classifier(W, b), labels, DAG, WEIGHTS, example_weights)


def total_by_loops(*arguments):
    return sum(weight * by_loops(*arguments)[name] for name, weight in WEIGHTS._asdict().items())


@pytest.mark.parametrize("seed", range(3))
def test_every_term_equals_the_equations(seed):
    total, terms = jax.jit(loss)(*example(seed))
    assert jax.device_get(terms) == pytest.approx(by_loops(*example(seed)), rel=1e-5)
    assert total == pytest.approx(total_by_loops(*example(seed)), rel=1e-5)


def test_forward_and_reverse_derivatives_equal_finite_differences():
    point, (labels, weights), direction = example()[:4], example()[4:], example(1)[:4]

    def total(*point):
        return loss(*point, labels, weights)[0]

    ahead, behind = (
        total_by_loops(*(np.float64(x) + step * np.float64(d) for x, d in zip(point, direction)), labels, weights)
        for step in (1e-5, -1e-5)
    )
    gradients = jax.jit(jax.grad(total, range(4)))(*point)
    assert jax.jit(functools.partial(jax.jvp, total))(point, direction)[1] == pytest.approx(
        (ahead - behind) / 2e-5, 1e-3
    )
    assert sum(np.vdot(g, d) for g, d in zip(gradients, direction)) == pytest.approx((ahead - behind) / 2e-5, 1e-3)


@pytest.mark.parametrize("mapped", [lambda f: jax.jit(jax.vmap(f)), jax.pmap], ids=["vmap", "pmap"])
def test_mapping_equals_a_loop(mapped):
    examples = [example(seed) for seed in range(min(jax.local_device_count(), 2))]
    totals, _ = mapped(loss)(*map(np.stack, zip(*examples)))
    np.testing.assert_allclose(totals, [total_by_loops(*one) for one in examples], rtol=1e-5)


def test_gradients_are_finite_at_zero():
    point = [np.zeros_like(x) for x in example()[:4]]
    gradients = jax.jit(jax.grad(lambda *point: loss(*point, *example()[4:])[0], range(4)))(*point)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_smoothing_equals_optax():
    scores, labels = np.random.default_rng(0).normal(size=(4, N)), np.array([5, 6, 9, 9])
    targets = optax.smooth_labels(np.eye(DAG.num_leaves)[labels - DAG.num_inner], 0.2)
    expected = optax.softmax_cross_entropy(scores[:, DAG.num_inner :], targets)
    np.testing.assert_allclose(leaf_loss(scores, labels, DAG, smoothing=0.2), expected, rtol=1e-5)


def test_sampled_prototypes_average_to_the_exact_terms():
    (a, unconstrained, W, b, *_), exact = example(), by_loops(*example())
    batches = np.random.default_rng(0).integers(N, size=(64, B))
    P = lower_stream(unconstrained, DAG)
    terms = jax.jit(jax.vmap(lambda labels: hcn_loss(a, P, Classifier(W, b), labels, DAG, sample=256)[1]))(batches)
    for name in "prototype_leaf", "prototype_inner":
        assert terms[name].std() > 0
        assert terms[name].mean() == pytest.approx(exact[name], rel=0.03)


def test_a_label_at_an_inner_node_stands_for_its_leaves_and_leaves_its_descendants_open():
    scores, feline = jnp.zeros((1, N)), jnp.array([DAG.index("feline")])
    # Three of five leaves are felines. Of five inner nodes, only "cat" is undecided.
    assert leaf_loss(scores, feline, DAG)[0] == pytest.approx(-math.log(3 / 5))
    assert inner_loss(scores, feline, DAG)[0] == pytest.approx(4 * math.log(2))


@given(st.lists(st.sets(st.integers(0, 7), min_size=1, max_size=3), min_size=1, max_size=8))
def test_h_marks_exactly_the_ancestors_in_any_dag(choices):
    edges = [(f"n{i + 1}", f"n{parent % (i + 1)}") for i, parents in enumerate(choices) for parent in parents]
    hierarchy = Hierarchy.from_edges(edges)
    expected = [[is_above(upper, lower, edges) for lower in hierarchy.names] for upper in hierarchy.names]
    np.testing.assert_array_equal(hierarchy.matrix, expected)
    assert Hierarchy.from_json(hierarchy.to_json()) == hierarchy
    assert set(hierarchy.names[: hierarchy.num_inner]) == {parent for _, parent in edges}


def test_an_ancestor_reached_twice_counts_once():
    P = prototypes(jnp.eye(N), DAG)
    np.testing.assert_array_equal(P[DAG.index("tabby")], [is_above(name, "tabby") for name in DAG.names])


@pytest.mark.parametrize("attributes", [3, 200])
def test_ilsvrcs_prototypes_are_the_dense_product_in_one_level_or_many(attributes):
    criteria = np.random.default_rng(0).random((1860, attributes), "f")
    found = jax.jit(prototypes, static_argnums=1)(criteria, ilsvrc())
    np.testing.assert_allclose(found, ilsvrc().matrix.T @ criteria, rtol=1e-5)
