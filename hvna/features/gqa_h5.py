"""GQA's object and spatial features: numbered h5 files, addressed through an info file."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import h5py
import msgspec

from hvna.core.errors import InputError
from hvna.core.files import find_file, find_optional, read_json
from hvna.core.params import FeatureKind
from hvna.features.store import ImageFeatures, grid_features, region_features


class _Place(msgspec.Struct, gc=False):
    file: int
    idx: int


class _Objects(_Place, rename="camel"):
    objects_num: int
    width: int
    height: int


def read_sizes(folder: Path) -> dict[str, tuple[int, int]]:
    info = find_optional(folder, "gqa_objects_info.json")
    entries = read_json(info, dict[str, _Objects]) if info else {}
    return {image_id: (entry.width, entry.height) for image_id, entry in entries.items()}


def read_features(folder: Path, kind: FeatureKind) -> Iterator[ImageFeatures]:
    stem, archive = ("objects", "object") if kind == "region" else ("spatial", "spatial")
    fix = f"Unpack all of GQA's {archive}Features.zip there"
    info = find_file(
        folder,
        f"gqa_{stem}_info.json",
        fix=f"{fix}, or use a model that reads images: model.name=Salesforce/blip-vqa-base.",
    )
    entries = (
        read_json(info, dict[str, _Objects])
        if kind == "region"
        else read_json(info, dict[str, _Place])
    )
    by_file: dict[Path, list[tuple[str, _Place]]] = defaultdict(list)
    for image_id, entry in sorted(entries.items(), key=lambda item: (item[1].file, item[1].idx)):
        by_file[info.with_name(f"gqa_{stem}_{entry.file}.h5")].append((image_id, entry))
    # Open every file first: a bad last one should not cost the hour spent on the others.
    for path, listed in by_file.items():
        if not path.exists():
            raise InputError(f"{path} is missing, but {info.name} lists images in it. {fix}.")
        next(_read_file(path, listed[-1:], fix))
    for path, listed in by_file.items():
        yield from _read_file(path, listed, fix)


def _read_file(path: Path, entries: list[tuple[str, _Place]], fix: str) -> Iterator[ImageFeatures]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            features, boxes = file["features"], file.get("bboxes")
            for image_id, entry in entries:
                objects = isinstance(entry, _Objects)
                if features.ndim != (3 if objects else 4) or (objects and boxes is None):
                    expected = "[n, regions, width] with bboxes" if objects else "[n, width, 7, 7]"
                    raise InputError(
                        f"{path} holds features of shape {features.shape}, not {expected}. {fix}."
                    )
                count = entry.objects_num if isinstance(entry, _Objects) else 0
                if not (0 <= entry.idx < len(features) and 0 <= count <= features.shape[1]):
                    raise InputError(
                        f"{path} has shape {features.shape}, too small for the info file's entry "
                        f"for image {image_id}. They are from different downloads. {fix}."
                    )
                if isinstance(entry, _Objects):
                    rows, size = (entry.idx, slice(count)), (entry.width, entry.height)
                    yield region_features(image_id, str(path), features[rows], boxes[rows], size)
                else:
                    yield grid_features(image_id, str(path), features[entry.idx])
    except (OSError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). {fix} again.") from error
