"""Trains a model, prints its criteria and writes its report. Run again, it resumes.

  hcn train                                                  the generated demo
  hcn train --dataset=cifar100                               the paper's network and head
  hcn train --dataset=my_photos/ --hierarchy=taxonomy.csv    DINOv2 with the criteria head

A flag that is left out takes the default that suits the dataset; see docs/training.md.
"""

from dataclasses import fields
from pathlib import Path

from absl import flags

from experiments._command import run
from hcn_jax.errors import InputError
from hcn_jax.training.config import CHOICES, FROM_SCRATCH, Config, configure

FLAGS = flags.FLAGS
flags.DEFINE_string("dataset", "demo", "demo, a TFDS name, a folder of photos, a table of paths, or features as .npz.")
flags.DEFINE_string("data_dir", None, "Where a named dataset is, or is downloaded to; where a table's paths start.")
flags.DEFINE_string("workdir", None, "The run folder; by default runs/<dataset>.")
flags.DEFINE_string("hierarchy", None, "A taxonomy file. Without one, nested folders give it, or it is induced.")
flags.DEFINE_string("split_by", None, "A table's column, such as a site or camera, that no split may divide.")
flags.DEFINE_enum("spurious", None, ["background", "attribute"], "Plants this shortcut in the demo's training images.")
flags.DEFINE_integer("image_size", None, "The side that images are resized to.")
flags.DEFINE_string(
    "backbone",
    None,
    f"From scratch: {', '.join(FROM_SCRATCH)}. Pretrained: dinov2-small, dinov2-base, resnet18, resnet50, "
    "or their hub name or folder.",
)
flags.DEFINE_bool("pretrained", None, "Start from published weights; --nopretrained trains a ResNet from scratch.")
flags.DEFINE_enum("head", None, CHOICES["head"], "The paper's, or the one that decides by its criteria.")
flags.DEFINE_integer("num_attributes", None, "D. For the criteria head, the most that it may use.")
flags.DEFINE_integer("k", None, "The most attributes in one node's criteria (criteria head); 5 by default.")
flags.DEFINE_enum("activation", None, CHOICES["activation"], "The paper's r (paper head); leaky_relu by default.")
flags.DEFINE_list("loss_weights", None, "alpha,beta,gamma,delta,mu of equations (8) and (11).")
flags.DEFINE_float("smoothing", None, "Label smoothing: the share of each target that is spread over all classes.")
flags.DEFINE_enum("recipe", None, CHOICES["recipe"], "fast: Muon and Adam (the default). paper: SGD with momentum.")
flags.DEFINE_integer("epochs", None, "Passes over the training images.")
flags.DEFINE_integer("finetune_epochs", None, "Further passes that train the backbone and the head together.")
flags.DEFINE_integer("batch_size", None, "Images in a step, over all devices.")
flags.DEFINE_integer("accumulate", None, "Compute each step in this many parts, to save memory.")
flags.DEFINE_float("rate_scale", None, "A factor on the recipe's learning rates.")
flags.DEFINE_list("ramp", None, "The shares of the steps at half and at three quarters of the resolution.")
flags.DEFINE_integer("shift", None, "Shift training images at random by up to this many pixels.")
flags.DEFINE_integer("seed", None, "Decides the split, the first weights and the order of the images; 0 by default.")
flags.DEFINE_bool("distributed", False, "Join the other processes of a job; see docs/accelerators.md.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"Unexpected argument {argv[1]!r}. Give the data as --dataset={argv[1]}")
    config = configure(**{field.name: getattr(FLAGS, field.name) for field in fields(Config)})
    workdir = Path(FLAGS.workdir or Path("runs", Path(config.dataset).stem))

    from hcn_jax.explain.criteria import criteria_text
    from hcn_jax.training.cluster import joined
    from hcn_jax.training.run import read_metrics
    from hcn_jax.workflow import train

    with joined(FLAGS.distributed) as is_first:
        model = train(config, workdir)
    if is_first:
        metrics = read_metrics(workdir)
        print(criteria_text(model))
        print(f"\ntop-1 {metrics['top1']:.1%}, top-5 {metrics['top5']:.1%} on {metrics['images']:,} held-out images")
        print(f"report: {workdir / 'report.html'}")


if __name__ == "__main__":
    run(main)
