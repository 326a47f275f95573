"""Features computed from the images: a backbone's grid, or a detector's regions."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvna.attention import cell_boxes
from hvna.compute import pick_device
from hvna.data.features.settings import FROM_IMAGES, FeatureKind, FeatureSettings
from hvna.data.features.store import ImageFeatures
from hvna.data.images import load_rgb
from hvna.hub import Pretrained

_STRIDE = 32  # pixels a cell
_IMAGES_AT_ONCE, _BATCH_CELLS = 8, 400
_NAME = re.compile(
    rf"{FROM_IMAGES} (?P<model>.*?)(@(?P<revision>[0-9a-f]{{40}}))?, (regions|(?P<cells>\d+)x\d+)"
)
# As in the bottom-up features: the confident boxes, but never fewer than ten.
_CONFIDENCE, _MIN_REGIONS = 0.2, 10


# From images to each one's features [T, F] and boxes [T, 4].
Extractor = Callable[[Sequence[Image.Image]], list[tuple[NDArray[Any], NDArray[np.float64]]]]


def name_extractor(kind: FeatureKind, settings: FeatureSettings) -> str:
    """The features' name, which says all about how they are computed."""
    if kind == "grid":
        classes = ("ResNetModel", "ResNetForImageClassification")
        model = Pretrained.find("features.backbone", settings.backbone, classes)
        layout = f"{settings.cells}x{settings.cells}"
    else:
        model = Pretrained.find("features.detector", settings.detector, ("DetrForObjectDetection",))
        layout = "regions"
    pinned = f"{model.name}@{model.revision}" if model.revision else model.name
    return f"{FROM_IMAGES} {pinned}, {layout}"


def open_extractor(name: str) -> Extractor:
    """Of the features that have this name."""
    found = _NAME.fullmatch(name)
    assert found
    model = Pretrained("features", found["model"], found["revision"])
    return _grids(model, int(found["cells"])) if found["cells"] else _regions(model)


def compute_features(name: str, files: Mapping[str, Path]) -> Iterator[ImageFeatures]:
    extractor, image_ids = open_extractor(name), list(files)
    for start in range(0, len(image_ids), _IMAGES_AT_ONCE):
        batch = image_ids[start : start + _IMAGES_AT_ONCE]
        found = extractor([load_rgb(files[image_id]) for image_id in batch])
        for image_id, (features, boxes) in zip(batch, found, strict=True):
            yield ImageFeatures(image_id, str(files[image_id]), features, boxes)


def _grids(model: Pretrained, cells: int) -> Extractor:
    from transformers import ConvNextImageProcessorPil, ResNetModel

    network = model.load_network(ResNetModel).to(pick_device(), memory_format=torch.channels_last)
    processor, side = model.load(ConvNextImageProcessorPil), cells * _STRIDE

    @torch.no_grad()
    def extract(images: Sequence[Image.Image]) -> list[tuple[NDArray[Any], NDArray[np.float64]]]:
        # The processor's own resize crops the centre, and the cells must cover the whole image.
        squares = [image.resize((side, side), Image.Resampling.BICUBIC) for image in images]
        pixels = processor(squares, do_resize=False, return_tensors="pt").pixel_values
        grids = []  # each [F, rows, columns]
        for batch in pixels.split(_BATCH_CELLS // cells**2):
            grids += network(batch.to(network.device)).last_hidden_state.cpu()
        return [(grid.flatten(1).T.numpy(), cell_boxes(*grid.shape[1:])) for grid in grids]

    return extract


def _regions(model: Pretrained) -> Extractor:
    """A region's features are its query's final state in DETR's decoder."""
    from transformers import DetrForObjectDetection, DetrImageProcessorPil

    network = model.load_network(DetrForObjectDetection).to(pick_device())
    processor = model.load(DetrImageProcessorPil)

    @torch.no_grad()
    def detect(image: Image.Image) -> tuple[NDArray[Any], NDArray[np.float64]]:
        found = network(**processor(image, return_tensors="pt").to(network.device))
        confidence = found.logits[0].softmax(-1)[:, :-1].amax(1)  # the last class is "no object"
        count = max(_MIN_REGIONS, int((confidence >= _CONFIDENCE).sum()))
        kept = confidence.argsort(descending=True, stable=True)[:count]
        centres, sides = np.split(found.pred_boxes[0, kept].cpu().double().numpy(), 2, axis=1)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
        return found.last_hidden_state[0, kept].cpu().numpy(), boxes

    return lambda images: list(map(detect, images))  # one at a time, since padding moves its boxes
