"""Which features a study's folder holds."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError
from hvna.core.files import files_under
from hvna.core.params import FeatureKind
from hvna.core.preset import FeatureSettings
from hvna.datasets.images import Size, match_images
from hvna.features.h5 import find_gqa, find_vgg
from hvna.features.per_image import find_npz, find_pth
from hvna.features.source import Source
from hvna.features.tsv import find_tsv

_FINDERS: dict[str, Callable[[Path, FeatureKind], Source | None]] = {
    "gqa_h5": find_gqa,
    "tsv": find_tsv,
    "npz": find_npz,
    "pth": find_pth,
    "vgg_h5": find_vgg,
}
_MOST_LEFT_OUT = 0.05
_EXPECTED = {
    "region": "gqa_objects_*.h5, bottom-up .tsv or .npz with boxes",
    "grid": "gqa_spatial_*.h5, .pth, 49-cell .npz or data_img.h5",
}


def computed_from_images(folder: Path, settings: FeatureSettings) -> bool:
    return settings.from_images and not files_under(folder)


def _sources(folder: Path, kind: FeatureKind, settings: FeatureSettings) -> list[Source]:
    chosen = settings.region if kind == "region" else settings.grid
    finders = [find for name, find in _FINDERS.items() if chosen in ("auto", name)]
    return [source for find in finders if (source := find(folder, kind))]


def open_source(folder: Path, kind: FeatureKind, settings: FeatureSettings) -> Source:
    sources = _sources(folder, kind, settings)
    if not sources:
        raise InputError(
            f"{folder} has no {kind} features ({_EXPECTED[kind]}). Unpack them there, choose "
            "another model.feature, or compute them: leave the folder empty and set "
            "features.from_images: true in the study's preset."
        )
    if len(sources) > 1:
        raise InputError(
            f"{folder} has {kind} features as {' and '.join(source.name for source in sources)}. "
            f"Choose one with features.{kind} in the study's preset."
        )
    sources[0].verify()
    return sources[0]


def image_sizes(folder: Path, settings: FeatureSettings, image_ids: list[str]) -> dict[str, Size]:
    """Width and height, for those of the images whose region features record them."""
    sizes = {}
    for source in _sources(folder, "region", settings):
        surveyed = source.survey()
        for image_id, name in match_images(image_ids, surveyed).items():
            if size := surveyed[name] or source.size(name):
                sizes[image_id] = size
    return sizes


def left_out_of_vgg(folder: Path, settings: FeatureSettings, questions: pd.DataFrame) -> list[str]:
    """The training questions whose image san-vqa-tensorflow's `data_img.h5` does not have.

    Its script drops questions with rare answers, and so 323 of train2014's 82,783 images.
    """
    vgg = find_vgg(folder, "grid") if settings.grid in ("auto", "vgg_h5") else None
    if vgg is None:
        return []
    training = questions[questions["split"] == "train"]
    images = training["image_id"].unique()
    found = match_images(images, vgg.survey())
    if len(images) - len(found) > max(1, _MOST_LEFT_OUT * len(images)):
        return []  # a file of other images, which training then refuses
    return training["question_id"][~training["image_id"].isin(list(found))].tolist()
