"""Table 9: HCN against criteria learned in a second stage, on the fixed attributes of a plain classifier.

The paper judges by eye that the second stage gives different classes almost the same criteria. Here that is the
overlap: how many of their five attributes two leaves have in common, on average.
"""

from experiments._command import run
from experiments.paper._study import BASELINE, publish, spread, trained


def main(_: list[str]) -> None:
    from hcn_jax.explain.evaluation import evaluate
    from hcn_jax.explain.two_stage import criteria_overlap, second_stage

    runs, baselines = trained(), trained(loss_weights=BASELINE)
    weights, rows = runs[0].model.config.loss_weights, []
    second = [one._replace(model=second_stage(one.model, one.dataset().train, weights)) for one in baselines]
    for name, group in (("HCN", runs), ("Two stages", second)):
        scores = [evaluate(one.model, one.dataset().test) for one in group]
        top1, presence = ([score[key] for score in scores] for key in ("top1", "presence_leaves"))
        overlap = (criteria_overlap(one.model) for one in group)
        rows.append((name, spread(top1, 100), spread(presence, digits=3), spread(overlap, digits=2)))
    publish("table9", ("Method", "Top-1", "Presence at leaves", "Overlap"), rows)


if __name__ == "__main__":
    run(main)
