"""A hierarchy for classes that come without one, from how alike they look."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hcn_jax.hierarchy.build import unused_name
from hcn_jax.hierarchy.graph import Hierarchy

# A cluster becomes a node if it is this much tighter than the node above it. The other merges of a binary tree are
# arbitrary, and nodes made of them would have nothing to be defined by.
_TIGHTER = 1.5


def induce_hierarchy(means: np.ndarray, names: Sequence[str]) -> Hierarchy:
    """Groups classes by Ward's clustering of the directions of their mean features.

    A group is named for a word that most of its classes share, or else for its most typical members.

    >>> means = np.array([[1, 0.1], [1, -0.1], [-1, 0.1], [-1, -0.1]])
    >>> induce_hierarchy(means, ["red fox", "grey fox", "owl", "hawk"]).names[:3]
    ('all', 'fox group', 'hawk and owl')

    Args:
        means: [L, C] each class's mean feature vector.
        names: [L] the classes, which become the leaves, in this order.
    """
    from scipy.cluster.hierarchy import linkage

    count = len(names)
    points = means.astype(np.float64) - means.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12)
    merges = linkage(points, "ward")
    halves = merges[:, :2].astype(int)
    members = [[leaf] for leaf in range(count)]
    for left, right in halves:
        members.append(members[left] + members[right])

    words = [_words(name) for name in names]
    word_uses = Counter(word for of_class in words for word in of_class)
    taken = [*names, unused_name("all", names)]
    # For each cluster, the name and the height of the nearest node at or above it.
    nearest = {2 * count - 2: (taken[-1], merges[-1, 2])}
    inner_edges = []
    for cluster in range(2 * count - 2, count - 1, -1):
        parent, parent_height = nearest[cluster]
        height = merges[cluster - count, 2]
        if height * _TIGHTER < parent_height:
            group = members[cluster]
            closeness = (points[group] @ points[group].mean(axis=0)).round(6)
            typical = [name for _, name in sorted(zip(-closeness, (names[leaf] for leaf in group)))]
            options = [f"{word} group" for word in _shared_words([words[leaf] for leaf in group], word_uses)]
            options += [f"{'like ' * (len(group) > 2)}{typical[0]} and {other}" for other in typical[1:]]
            taken.append(unused_name(next((name for name in options if name not in taken), options[-1]), taken))
            inner_edges.append((taken[-1], parent))
            nearest[cluster] = taken[-1], height
        nearest |= dict.fromkeys(halves[cluster - count].tolist(), nearest[cluster])
    return Hierarchy.from_edges([*((name, nearest[leaf][0]) for leaf, name in enumerate(names)), *inner_edges])


def _words(name: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W\d_]{3,}", name.lower())))


def _shared_words(words: list[list[str]], uses: Counter[str]) -> list[str]:
    """The words that at least three quarters of a group have, and that mostly occur inside it."""
    inside = Counter(word for of_class in words for word in of_class[::-1])
    return [word for word, count in inside.most_common() if 4 * count >= 3 * len(words) and 2 * count > uses[word]]
