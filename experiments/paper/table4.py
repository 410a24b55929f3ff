"""Table 4: HCN against the baseline, which has the same network and only the images' leaf loss."""

from absl import flags

from experiments._command import run
from experiments.paper._study import BASELINE, percent, publish, trained

BACKBONES = flags.DEFINE_list("backbones", ["table1"], "Each is trained from scratch. The paper has nin and resnet18.")
PAPER = {"nin": (58.71, 59.35), "resnet18": (68.92, 68.77)}  # The baseline's top-1 and HCN's, on ILSVRC.


def main(_: list[str]) -> None:
    rows = []
    for backbone in BACKBONES.value:
        pair = (trained(backbone=backbone, pretrained=False, loss_weights=weights) for weights in (BASELINE, None))
        rows.append((backbone, *PAPER.get(backbone, ("", "")), *(percent(runs, "top1") for runs in pair)))
    publish("table4", ("Backbone", "Paper baseline", "Paper HCN", "Baseline top-1", "HCN top-1"), rows)


if __name__ == "__main__":
    run(main)
