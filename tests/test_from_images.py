from importlib.util import find_spec

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessorPil

from hvna.data.features.convert import convert
from hvna.data.features.from_images import compute_features, name_extractor
from hvna.data.features.settings import FeatureSettings
from hvna.data.images import list_images
from hvna.io import InputError
from tests.tiny_models import save_tiny_detr, save_tiny_resnet


def extracted(folder, kind, **settings):
    name = name_extractor(kind, FeatureSettings(**settings))
    features = compute_features(name, list_images(folder))
    return {image.image_id: image for image in features}


def check_a_corner_marker_lands_in_its_cell(folder, size, **settings):
    image = Image.new("RGB", size, "grey")
    image.save(folder / "plain.png")
    image.paste(
        "red", (int(size[0] * 0.95), 0, size[0], int(size[1] * 0.05))
    )  # a crop would lose it
    image.save(folder / "marked.png")
    found = extracted(folder, "grid", **settings)
    changed = np.linalg.norm(found["marked"].features - found["plain"].features, axis=1)
    x1, _, _, y2 = found["plain"].boxes[changed.argmax()]
    assert len(changed) == settings.get("cells", 7) ** 2
    assert changed.max() > 0
    assert (x1 > 0.7, y2 < 0.3) == (True, True)
    return found["plain"]


@pytest.mark.parametrize(("cells", "size"), [(7, (600, 200)), (14, (150, 400))])
def test_the_grid_covers_the_whole_image(tmp_path, cells, size):
    backbone = str(save_tiny_resnet(tmp_path / "model"))
    check_a_corner_marker_lands_in_its_cell(tmp_path, size, backbone=backbone, cells=cells)


def check_against_transformers(detector, path, ours):
    model, processor = (
        kind.from_pretrained(detector) for kind in (DetrForObjectDetection, DetrImageProcessorPil)
    )
    with torch.no_grad():
        output = model(**processor(Image.open(path), return_tensors="pt"))
    (found,) = processor.post_process_object_detection(output, 0, [(1, 1)])
    order = found["scores"].argsort(descending=True)[: max(10, (found["scores"] >= 0.2).sum())]
    np.testing.assert_allclose(ours.boxes, found["boxes"][order].clamp(0, 1), atol=1e-5)
    np.testing.assert_allclose(ours.features, output.last_hidden_state[0, order], atol=1e-4)
    return [model.config.id2label[int(label)] for label in found["labels"][order]]


def test_regions_are_the_detectors_most_confident(tmp_path, demo):
    detector = str(save_tiny_detr(tmp_path / "model"))
    (tmp_path / "a.png").symlink_to(demo / "images/100000.png")
    check_against_transformers(
        detector, tmp_path / "a.png", extracted(tmp_path, "region", detector=detector)["a"]
    )


def test_a_model_of_the_wrong_kind_or_no_images(tmp_path, demo):
    with pytest.raises(InputError, match="has no images"):
        convert(
            tmp_path, tmp_path, {"grid": None}, FeatureSettings(from_images=True), tmp_path / "out"
        )
    with pytest.raises(InputError, match=r"features\.detector=.*DetrForObjectDetection"):
        extracted(demo / "images", "region", detector=str(save_tiny_resnet(tmp_path)))


@pytest.mark.weights
def test_the_published_backbone(tmp_path):
    assert check_a_corner_marker_lands_in_its_cell(tmp_path, (600, 200)).features.shape == (
        49,
        2048,
    )


@pytest.mark.weights
def test_the_published_detector(reference, tmp_path):
    (tmp_path / "a.jpg").symlink_to(
        reference / "data/bottom-up/images/COCO_val2014_000000562150.jpg"
    )
    if find_spec("timm") is None:
        with pytest.raises(InputError, match=r"needs timm.*\[detector\]"):
            extracted(tmp_path, "region")
    else:
        ours = extracted(tmp_path, "region")["a"]
        labels = check_against_transformers("facebook/detr-resnet-50", tmp_path / "a.jpg", ours)
        assert {"person", "cat"} <= set(labels[:3])  # a girl holding a kitten
