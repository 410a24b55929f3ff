import numpy as np
import pytest
from PIL import Image

from hcn_jax.data import demo
from hcn_jax.errors import InputError

NAMES = np.array(demo.HIERARCHY.names)


@pytest.fixture(scope="module")
def creatures():
    return demo.generate(train_size=48, test_size=12)


def test_an_image_shows_exactly_the_attributes_that_its_class_inherits(creatures):
    under = demo.HIERARCHY.matrix[:, creatures.dataset.train.labels] > 0
    for part in set(demo.DEFINITIONS.values()):
        defined = [demo.HIERARCHY.index(name) for name, own in demo.DEFINITIONS.items() if own == part]
        np.testing.assert_array_equal(creatures.train_masks(part).any((1, 2)), under[defined].any(0), part)


def test_every_node_but_the_root_differs_from_its_siblings():
    assert set(demo.DEFINITIONS) == set(NAMES[1:])
    for children in demo.HIERARCHY.children:
        assert len({demo.DEFINITIONS[NAMES[child]] for child in children}) == len(children)


def test_masks_lie_on_the_pixels_that_show_the_part(creatures):
    images = creatures.dataset.train.images
    for part, colour in [("heart", (232, 23, 60)), ("scarf", (15, 157, 79)), ("spots", (18, 56, 224))]:
        has_colour = np.abs(images.astype(int) - colour).max(-1) < 12
        assert has_colour.sum() > 50
        assert creatures.train_masks(part)[has_colour].mean() > 0.99


def test_a_seed_fixes_the_images(creatures):
    again, other = (demo.generate(seed, train_size=0, test_size=12).dataset.test.images for seed in (0, 1))
    np.testing.assert_array_equal(again, creatures.dataset.test.images)
    assert (other != again).mean() > 0.5
    assert (creatures.dataset.train.images[:12] != again).mean() > 0.5


@pytest.mark.parametrize("spurious", demo.SHORTCUTS)
def test_a_shortcut_is_perfect_in_training_and_useless_in_testing(spurious):
    part, species = demo.SHORTCUTS[spurious]
    biased = demo.generate(spurious=spurious, train_size=36, test_size=360, size=24)
    in_training, in_testing = (masks(part).any((1, 2)) for masks in (biased.train_masks, biased.test_masks))
    np.testing.assert_array_equal(in_training, NAMES[biased.dataset.train.labels] == species)
    assert 0.18 < in_testing.mean() < 0.32
    assert abs(np.corrcoef(in_testing, NAMES[biased.dataset.test.labels] == species)[0, 1]) < 0.15


def test_an_unknown_shortcut_is_refused():
    with pytest.raises(InputError, match="background or attribute"):
        demo.generate(spurious="sky")


def test_the_folder_holds_the_same_images_and_never_replaces_another(creatures, tmp_path):
    demo.write_folder(creatures, tmp_path / "creatures")
    written = Image.open(tmp_path / "creatures/val/dapplehorn/0001.png")
    np.testing.assert_array_equal(written, creatures.dataset.test.images[1])
    assert "dapplehorn,hornling\n" in (tmp_path / "creatures/taxonomy.csv").read_text()
    with pytest.raises(FileExistsError):
        demo.write_folder(creatures, tmp_path / "creatures")
