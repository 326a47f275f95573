"""Which features a study's folder holds, and converting them, or its images, to shards."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from hvna.data.features.h5 import find_gqa, find_vgg
from hvna.data.features.per_image import find_npz, find_pth
from hvna.data.features.settings import FeatureKind, FeatureSettings
from hvna.data.features.store import FeatureSource, ImageFeatures, write_shards
from hvna.data.features.tsv import find_tsv
from hvna.data.images import Size, list_images, match_images
from hvna.io import InputError, files_under, progress, replacing, say, write_json

_FINDERS: dict[str, Callable[[Path, FeatureKind], FeatureSource | None]] = {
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


def _sources(folder: Path, kind: FeatureKind, settings: FeatureSettings) -> list[FeatureSource]:
    chosen = settings.region if kind == "region" else settings.grid
    finders = [find for name, find in _FINDERS.items() if chosen in ("auto", name)]
    return [source for find in finders if (source := find(folder, kind))]


def open_source(folder: Path, kind: FeatureKind, settings: FeatureSettings) -> FeatureSource:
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


def sizes_in_features(
    folder: Path, settings: FeatureSettings, image_ids: list[str]
) -> dict[str, Size]:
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


def convert(
    raw: Path,
    images: Path,
    wanted: Mapping[FeatureKind, str | None],
    settings: FeatureSettings,
    out: Path,
) -> None:
    """Write a folder of shards under `out` for each kind that is `wanted`.

    Where a kind comes with a name, that is how features must be computed from the images.
    """
    streams = {kind: _stream(raw, images, kind, name, settings) for kind, name in wanted.items()}
    with replacing(out) as scratch:
        counts = {}
        for kind, (name, total, features) in streams.items():
            shown = progress(features, f"Converting {kind} features", total)
            counts[kind] = write_shards(scratch / kind, shown, name, settings.dtype)
            say(f"Converted {kind} features of {counts[kind]:,} images ({name}).")
        write_json(scratch / "images.json", counts)


def _stream(
    raw: Path, images: Path, kind: FeatureKind, name: str | None, settings: FeatureSettings
) -> tuple[str, int | None, Iterator[ImageFeatures]]:
    if name is None and not computed_from_images(raw, settings):
        source = open_source(raw, kind, settings)
        return source.name, None, source.read()
    from hvna.data.features.from_images import compute_features, name_extractor  # imports torch

    files = list_images(images)
    if not files:
        raise InputError(f"{images} has no images to compute features from. Put them there.")
    name = name or name_extractor(kind, settings)
    return name, len(files), compute_features(name, files)
