"""Shows how a taxonomy is understood: hcn hierarchy FILE

Prints sorted "child<TAB>parent" lines, and a summary on standard error. FILE is a table, an outline, JSON, YAML or
Newick, a folder of class folders, or "ilsvrc".
"""

import logging
import sys
from pathlib import Path

from experiments._command import run
from hcn_jax.errors import InputError


def main(argv: list[str]) -> None:
    from hcn_jax.hierarchy import ilsvrc, read_hierarchy
    from hcn_jax.tables import printable

    if len(argv) != 2:
        raise InputError("Give one taxonomy: hcn hierarchy FILE")
    path = Path(argv[1])
    notes = logging.getLogger("hcn_jax.hierarchy")
    notes.addHandler(logging.StreamHandler())
    notes.setLevel(logging.INFO)
    notes.propagate = False
    if path.is_dir():
        from hcn_jax.data.folders import folder_hierarchy

        hierarchy = folder_hierarchy(path)
    else:
        hierarchy = ilsvrc() if argv[1] == "ilsvrc" and not path.exists() else read_hierarchy(path)

    lines = sorted(f"{printable(child)}\t{printable(parent)}\n" for child, parent in hierarchy.edges)
    sys.stdout.buffer.write("".join(lines).encode())  # The output is a taxonomy file, so UTF-8 in any locale.
    sys.stdout.flush()
    depths = hierarchy.depths[hierarchy.num_inner :]
    print(
        f"{hierarchy.num_nodes} nodes under {hierarchy.titles[0]!r}: {hierarchy.num_inner} inner,"
        f" {hierarchy.num_leaves} leaves at depth {min(depths)} to {max(depths)},"
        f" {sum(len(above) > 1 for above in hierarchy.parents)} with several parents.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    run(main)
