"""How far covering an attribute's box lowers it, against covering a random box of the same size.

usage: python -m benchmarks.masking --workdir=RUN [--patches=300]

It draws patches at random from those that the report shows: each attribute's nine strongest held-out images.
"""

import numpy as np
from absl import flags

from experiments._command import run

WORKDIR = flags.DEFINE_string("workdir", None, "A trained run.", required=True)
PATCHES = flags.DEFINE_integer("patches", 300, "How many patches to test.")


def main(argv: list[str]) -> None:
    from hcn_jax.explain.criteria import attributes_in_use
    from hcn_jax.explain.masking import masking_test
    from hcn_jax.explain.patches import box_fraction
    from hcn_jax.report.survey import Survey

    survey = Survey.load(WORKDIR.value)
    attributes = attributes_in_use(survey.model)
    rows = survey.strongest(attributes, 9)
    chosen = np.unravel_index(np.random.default_rng(0).permutation(rows.size)[: PATCHES.value], rows.shape)
    whole, at_peak, at_random = masking_test(survey.model, survey.split.images, rows[chosen], attributes[chosen[0]])

    area = np.prod([box_fraction(cells) for cells in survey.activations.grid])
    print(f"{len(whole)} patches; a box covers {area:.0%} of the image; mean strength {whole.mean():.3f}")
    for name, covered in (("its box", at_peak), ("a random box", at_random)):
        drops = (whole - covered) / whole.mean()
        print(f"covering {name} lowers it by {drops.mean():.1%} (standard error {drops.std() / len(drops) ** 0.5:.1%})")
    print(f"its box lowers it more than the random one in {(at_peak < at_random).mean():.0%} of the patches")


if __name__ == "__main__":
    run(main)
