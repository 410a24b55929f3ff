"""Writes hcn_jax/hierarchy/ilsvrc.tsv: ILSVRC-2012's classes and all their hypernyms in WordNet 3.0.

python scripts/build_ilsvrc.py DATA_NOUN SYNSETS > hcn_jax/hierarchy/ilsvrc.tsv

DATA_NOUN is /usr/share/wordnet/data.noun of Debian's wordnet-base, and SYNSETS is timm/data/_info/imagenet_synsets.txt.
"""

import sys
from itertools import pairwise
from pathlib import Path


def main(data_noun: Path, synsets: Path) -> None:
    rows = {}
    for line in data_noun.read_text(encoding="utf-8").splitlines():
        if line.startswith(" "):  # The notice, as numbered lines.
            print("#", *line.split()[1:])
            continue
        fields = line.partition("|")[0].split()
        hypernyms = [f"n{target}" for pointer, target in pairwise(fields) if pointer in ("@", "@i")]
        rows[f"n{fields[0]}"] = (fields[4].replace("_", " "), sorted(hypernyms))

    needed = synsets.read_text(encoding="utf-8").split()
    for wnid in needed:
        needed.extend(parent for parent in rows[wnid][1] if parent not in needed)
    print("#\n# id, first lemma, parents")
    for wnid in sorted(needed):
        print(wnid, rows[wnid][0], *rows[wnid][1], sep="\t")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
