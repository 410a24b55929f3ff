import numpy as np
import pytest
from PIL import Image

from hcn_jax.data import demo
from hcn_jax.data.broden import read_broden, write_broden
from hcn_jax.explain import dissection
from hcn_jax.explain.dissection import Detector, dissect


def test_the_demos_own_masks_are_detectors_of_their_parts_and_noise_is_not(tmp_path):
    drawn = demo.generate(train_size=12, test_size=48)
    write_broden(tmp_path, drawn.dataset.test.images, drawn.test_parts, demo.PARTS)
    masks = np.stack([drawn.test_masks("horns"), drawn.test_masks("wings"), 0 * drawn.test_parts], -1)
    maps = (masks + np.random.default_rng(0).random(masks.shape) / 2).astype("f")
    found = dissect(lambda rows: maps[rows], read_broden(tmp_path))
    assert [(detector.attribute, detector.concept) for detector in found] == [(0, "horns"), (1, "wings")]
    for detector in found:
        share, top = drawn.test_masks(detector.concept).mean(), dissection.TOP_SHARE
        assert detector.iou == pytest.approx(min(share, top) / max(share, top), abs=0.01)


def test_by_hand_with_whole_image_labels_large_numbers_and_unlabelled_categories(tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    Image.fromarray(np.uint8([[[44, 1, 0], [44, 1, 0]], [[44, 1, 0], [0, 0, 0]]])).save(
        tmp_path / "images/a_object.png"
    )
    (tmp_path / "label.csv").write_text("number,name,category\n2,striped,texture(9)\n300,door,part(1);object(5)\n")
    header = "image,split,ih,iw,sh,sw,object,texture\n"
    (tmp_path / "index.csv").write_text(header + "a.jpg,val,4,4,2,2,a_object.png,\nb.jpg,val,4,4,2,2,,2\n")
    maps = np.zeros((2, 2, 2, 2), "f")
    maps[0, 0, :, 0] = maps[1, 0, 0, 0] = maps[1, 0, :, 1] = 1
    monkeypatch.setattr(dissection, "TOP_SHARE", 0.5)
    # Attribute 0 covers 2 of the door's 3 pixels. Its pixel in b.jpg, which has no objects labelled, is not counted.
    found = dissect(maps.__getitem__, read_broden(tmp_path))
    assert found == [Detector(0, "door", "object", 2 / 3), Detector(1, "striped", "texture", 2 / 4)]
