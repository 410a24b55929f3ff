"""What the page says, as JSON values. An image is its row in the survey, and a patch is [row, peak]."""

import base64
import zlib
from collections import Counter
from pathlib import PurePath
from typing import Any

import numpy as np

from hcn_jax.explain import criteria
from hcn_jax.explain.calibration import leaf_probabilities, leaf_scores
from hcn_jax.explain.evidence import score_terms
from hcn_jax.explain.patches import peak_boxes
from hcn_jax.explain.quality import is_right
from hcn_jax.report.survey import Survey
from hcn_jax.training.criteria.presence import node_presence
from hcn_jax.training.criteria.taxonomy import leaves_under
from hcn_jax.training.model import Model

PATCHES, CLASS_PATCHES, HEATMAPS, PHOTOS, RELIANT = 9, 3, 6, 4, 8
EXAMPLES, MISTAKES, TERMS = 12, 24, 5
_HEATMAP_BYTES = 2_000_000
_BACKBONE_PASSES = 1024  # Without cached features, each heatmap costs one.
_FINE_WEIGHTS = 3_000_000


class Content:
    """Builds the page's data, and collects in `shown` the images that it refers to."""

    def __init__(self, survey: Survey):
        self.survey, self.model, self.hierarchy = survey, survey.model, survey.model.hierarchy
        self.values, self.peaks, self.grid = survey.activations
        self.labels = survey.split.labels
        self.shown: set[int] = set()
        self.terms = [criteria.own_terms(self.model, node) for node in range(self.hierarchy.num_nodes)]
        self.cited = np.unique([term.attribute for terms in self.terms for term in terms]).astype(int)

        batches = np.array_split(np.arange(len(self.labels)), -(-len(self.labels) // 512))
        decisions = (_decisions(self.model, self.values[rows], self.labels[rows]) for rows in batches)
        self.predicted, self.margins = map(np.concatenate, zip(*decisions))
        self.right = is_right(self.predicted, self.labels, self.hierarchy)

    def to_json(self) -> dict[str, Any]:
        config = self.model.config
        return {
            "title": PurePath(config.dataset).name,
            "generated": config.dataset == "demo",
            "head": config.head,
            "backbone": self.model.architecture,
            "grid": self.grid,
            "boxes": (peak_boxes(np.arange(np.prod(self.grid)), self.grid, 1000, 1000) / 1000).tolist(),
            "labels": self.labels.tolist(),
            "nodes": self._nodes(),
            "attributes": self._attributes(),
            "examples": self._examples(),
            "mistakes": self._mistakes(),
            "confusions": [[*pair, count] for pair, count in self._confusions().most_common()],
            # The criteria head's weights are sums of the nodes' terms, which the page has already.
            "weights": _coarse(self.model.weights.T) if config.head == "paper" else None,
        }

    def _nodes(self) -> list[dict[str, Any]]:
        presence = node_presence(self.values[:, self.cited], self.labels, self.hierarchy)
        nodes = []
        for node, (terms, rows) in enumerate(zip(self.terms, self.survey.rows_under)):
            attributes = np.array([term.attribute for term in terms], int)
            on_class = self.survey.strongest(attributes, CLASS_PATCHES, node)
            own = rows[self.labels[rows] == node]
            nodes.append(
                {
                    "name": self.hierarchy.names[node],
                    "title": self.hierarchy.titles[node],
                    "parents": self.hierarchy.parents[node],
                    "images": len(rows),
                    "right": int(self.right[rows].sum()),
                    "photos": self._show(own[np.argsort(-self.margins[own], kind="stable")[:PHOTOS]]),
                    "total": rounded(self.model.criteria[node].clip(0).sum()),
                    "terms": [
                        {
                            "attribute": attribute,
                            "weight": rounded(weight),
                            "presence": rounded(presence[node, self.cited.searchsorted(attribute)]),
                            "patches": self._patches(best, attribute),
                        }
                        for (attribute, weight), best in zip(terms, on_class)
                    ],
                }
            )
        return nodes

    def _attributes(self) -> list[dict[str, Any]]:
        attributes = np.union1d(criteria.attributes_in_use(self.model), self.cited)
        rows = self.survey.strongest(attributes, PATCHES)
        return [
            {
                "id": attribute,
                "name": criteria.attribute_name(self.model, attribute),
                "patches": self._patches(best, attribute),
                "strengths": list(map(rounded, self.values[best, attribute])),
                "heatmaps": heatmaps,
                "reliant": [[leaf, rounded(w)] for leaf, w in criteria.reliant_classes(self.model, attribute, RELIANT)],
            }
            for attribute, best, heatmaps in zip(attributes.tolist(), rows, self._heatmaps(attributes, rows))
        ]

    def _heatmaps(self, attributes: np.ndarray, rows: np.ndarray) -> list[str]:
        """Each attribute's maps on its strongest images, as bytes: 0 is zero or less, 255 its largest value."""
        if not self.survey.has_images or not len(attributes):
            return [""] * len(attributes)
        affordable = _HEATMAP_BYTES // np.prod(self.grid) if self.model.config.frozen else _BACKBONE_PASSES
        count = np.clip(affordable // len(attributes), 2, HEATMAPS)
        maps = self.survey.heatmaps(attributes, rows[:, :count]).clip(0)
        levels = np.rint(255 * maps / maps.max((1, 2, 3), keepdims=True).clip(1e-12)).astype(np.uint8)
        return [base64.b64encode(one.tobytes()).decode() for one in levels]

    def _examples(self) -> list[dict[str, Any]]:
        """Right answers drawn at random, of different classes while there are any."""
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(self.right))
        return [self._prediction(row) for row in _varied(shuffled, self.labels, EXAMPLES)]

    def _mistakes(self) -> list[dict[str, Any]]:
        """The wrong answers that beat the right one by most, of different confusions while there are any."""
        wrong = np.flatnonzero(~self.right)
        worst_first = wrong[np.argsort(self.margins[wrong], kind="stable")]
        confusion = self.labels.astype(np.int64) * self.hierarchy.num_nodes + self.predicted
        return [self._prediction(row) for row in _varied(worst_first, confusion, MISTAKES)]

    def _confusions(self) -> Counter[tuple[int, int]]:
        return Counter(zip(self.labels[~self.right].tolist(), self.predicted[~self.right].tolist()))

    def _prediction(self, row: int) -> dict[str, Any]:
        node = int(self.predicted[row])
        holders, attributes, contributions = score_terms(self.model, self.values[row], node)
        return {
            "row": self._show(np.array([row]))[0],
            "node": node,
            "probability": rounded(leaf_probabilities(self.model, self.values[[row]]).max()),
            "evidence": [
                {"node": int(j), "attribute": int(d), "contribution": rounded(share), "peak": int(self.peaks[row, d])}
                for j, d, share in zip(holders[:TERMS], attributes, contributions)
            ],
            "others": [len(contributions[TERMS:]), rounded(contributions[TERMS:].sum())],
            "bias": rounded(self.model.bias[node]),
            "score": rounded(contributions.sum() + self.model.bias[node]),
        }

    def _patches(self, rows: np.ndarray, attribute: int) -> list[tuple[int, int]]:
        return list(zip(self._show(rows), self.peaks[rows, attribute].tolist()))

    def _show(self, rows: np.ndarray) -> list[int]:
        self.shown.update(rows.tolist())
        return rows.tolist()


def rounded(value: Any) -> float | None:
    """Five significant digits, and None for what JSON cannot hold."""
    return float(f"{value:.5g}") if np.isfinite(value) else None


def _decisions(model: Model, values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[Q] the best leaves, and [Q] how far the best leaf under each label scores above the best other one."""
    scores, allowed = leaf_scores(model, values), leaves_under(labels, model.hierarchy)
    right, wrong = (np.where(side, scores, -np.inf).max(1) for side in (allowed, ~allowed))
    return scores.argmax(1) + model.hierarchy.num_inner, right - wrong


def _varied(rows: np.ndarray, kinds: np.ndarray, count: int) -> list[int]:
    """The first `count` rows, where a kind gets a second turn only after every kind has had one."""
    seen: Counter[int] = Counter()
    turns = []
    for kind in kinds[rows].tolist():
        turns.append(seen[kind])
        seen[kind] += 1
    return rows[np.sort(np.argsort(turns, kind="stable")[:count])].tolist()


def _coarse(weights: np.ndarray) -> dict[str, Any]:
    """A dense matrix as compressed multiples of `step`, a byte each; a very large one gets a wider step."""
    step = max(np.abs(weights).max() / 127, weights.std() / 2 if weights.size > _FINE_WEIGHTS else 0, 1e-12)
    packer = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    packed = packer.compress(np.rint(weights / step).astype(np.int8).tobytes()) + packer.flush()
    return {"step": float(step), "columns": weights.shape[1], "packed": base64.b64encode(packed).decode()}
