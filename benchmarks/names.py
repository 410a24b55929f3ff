"""How often the names of `hcn name` are true of held-out images, beside the same names shuffled among the attributes.

python -m benchmarks.names --workdir=BIRDS_RUN --cub=CUB_200_2011
python -m benchmarks.names --workdir=DEMO_RUN

Names come from the training images, and the run is left unchanged. Each is judged on the 10 held-out images on which
its attribute is strongest. The control is the exact mean over all shuffles.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import flags

from experiments._command import run

WORKDIR = flags.DEFINE_string("workdir", None, "A run on CUB's images, or on the demo.", required=True)
CUB = flags.DEFINE_string("cub", None, "The CUB_200_2011 folder, whose files have the names of the run's images.")

# For each of CUB's parts: the words that can mean it, and the labels that describe it.
BIRD = {
    "back": ("feathers", "back upperparts"),
    "beak": ("beak face", "bill"),
    "belly": ("belly feathers", "belly underparts"),
    "breast": ("breast feathers", "breast underparts"),
    "crown": ("head crest", "crown head"),
    "forehead": ("head face", "forehead head"),
    "eye": ("eye head face", "eye"),
    "leg": ("legs feet claws", "leg"),
    "wing": ("wing feathers", "wing"),
    "nape": ("neck head", "nape"),
    "tail": ("tail feathers", "tail upper_tail under_tail"),
    "throat": ("throat neck", "throat"),
}
CUB_VALUES = {"spots": "spotted", "stripes": "striped", "streaks": "striped", "long": "longer_than_head"}
DEMO_WORDS = {"dots": "spots", "wing": "wings", "antlers": "horns"}
Judge = Callable[[str], np.ndarray]  # A name to whether it is true of each attribute's strongest images, [D, 10].


def cub_judge(near: np.ndarray, part_names: list[str], labels: np.ndarray, label_names: list[str]) -> Judge:
    """True where one annotated part, `near` the peak [D, 10, P], fits every word. Other words are never true."""

    def fits(word: str, part: str) -> np.ndarray:
        meanings, regions = BIRD[part.split()[-1]]
        starts, end = tuple(f"has_{region}_" for region in regions.split()), f"::{CUB_VALUES.get(word, word)}"
        columns = [name.startswith(starts) and name.endswith(end) for name in label_names]
        return labels[..., columns].any(-1) | (word in meanings.split())

    def judge(name: str) -> np.ndarray:
        each_word = [np.stack([fits(word, part) for part in part_names], -1) for word in name.split()]
        return (near & np.all(each_word, axis=0)).any(-1)

    return judge


def show(title: str, names: dict[int, str], judge: Judge, total: int) -> None:
    true = np.array([judge(name).mean(1)[list(names)] for name in names.values()])
    scores = f"true of {true.diagonal().mean():.2f}, shuffled {true.mean():.2f}" if names else "nothing to judge"
    print(f"{title}: {len(names)} of {total} named; {scores}; commonest {Counter(names.values()).most_common(5)}")


def main(_: list[str]) -> None:
    from hcn_jax.data import cub, demo
    from hcn_jax.explain.criteria import attributes_in_use
    from hcn_jax.explain.naming import label_names, phrase_names
    from hcn_jax.explain.naming.vocabulary import COLOURS
    from hcn_jax.explain.patches import peak_boxes, strongest
    from hcn_jax.training.inputs import reload_dataset
    from hcn_jax.training.run import load

    model = load(WORKDIR.value)
    dataset, total = reload_dataset(WORKDIR.value, model.hierarchy), len(attributes_in_use(model))
    images, (values, peaks, grid) = dataset.train.images, model.activations(dataset.test.images)
    top = strongest(values, 10)
    boxes = peak_boxes(np.take_along_axis(peaks.T, top, 1), grid, model.config.image_size, model.config.image_size)
    built_in = phrase_names(model, images)

    if CUB.value:
        from PIL import Image

        birds = cub.read_cub(Path(CUB.value))
        columns, labels = cub.read_cub_attributes(birds)
        row_of = {path.name: row for row, path in enumerate(birds.paths)}
        train, test = (np.array([row_of[Path(p).name] for p in split.paths]) for split in (dataset.train, dataset.test))
        sizes = np.array([Image.open(path).size for path in dataset.test.paths])
        parts = (birds.parts[test] / sizes[:, None] * model.config.image_size)[top]
        near = ((parts >= boxes[..., None, :2]) & (parts < boxes[..., None, 2:])).all(-1)
        held_out = labels[test[top]]
        judge = cub_judge(near, birds.part_names, held_out, columns)
        show("built-in vocabulary", built_in, judge, total)
        show("  only a colour", {d: name for d, name in built_in.items() if name in COLOURS}, judge, total)
        show("  the others", {d: name for d, name in built_in.items() if name not in COLOURS}, judge, total)
        named = label_names(model, images, labels[train], columns)
        show("labels", named, lambda name: held_out[..., columns.index(name)], total)
    else:
        truth = demo.generate(model.config.seed, spurious=model.config.spurious, size=model.config.image_size)
        parts = sorted(set(demo.DEFINITIONS.values()))
        masks = {part: truth.test_masks(part) for part in parts}

        def in_box(name: str) -> np.ndarray:
            """True where that part fills more of the box than any other of the ten."""
            word = name.split()[-1]
            return largest == DEMO_WORDS.get(word, word)

        places = zip(top.flat, boxes.reshape(-1, 4))
        areas = [[0] + [masks[part][row, y0:y1, x0:x1].sum() for part in parts] for row, (x0, y0, x1, y1) in places]
        largest = np.array(["", *parts])[np.argmax(areas, 1)].reshape(top.shape)
        show("built-in vocabulary", built_in, in_box, total)
        show("the ten parts as a word list", phrase_names(model, images, parts), in_box, total)
        labels = np.stack([truth.train_masks(part).any((1, 2)) for part in parts], axis=1).astype(float)
        show("labels", label_names(model, images, labels, parts), in_box, total)


if __name__ == "__main__":
    run(main)
