"""The ILSVRC-2012 hierarchy: its 1,000 classes and their 860 ancestors in WordNet 3.0.

scripts/build_ilsvrc.py writes the table, ilsvrc.tsv, which starts with WordNet's notice.
"""

import functools
import re
from pathlib import Path

from hcn_jax.hierarchy.graph import Hierarchy

WNID = re.compile(r"n\d{8}(?!\d)")


@functools.cache
def ilsvrc() -> Hierarchy:
    """Names are WordNet ids and titles their first lemmas. The leaves are in the usual order of ILSVRC's classes.

    >>> ilsvrc(), ilsvrc().titles[ilsvrc().index("n02130308")]
    (Hierarchy(1860 nodes, 1000 leaves, root 'n00001740'), 'cheetah')
    """
    lines = Path(__file__).with_name("ilsvrc.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    edges = [(wnid, parent) for wnid, _, *parents in rows for parent in parents]
    return Hierarchy.from_edges(edges, {wnid: lemma for wnid, lemma, *_ in rows})
