"""Raw features to shards, by the format that a preset names."""

from collections.abc import Iterable
from pathlib import Path

from hvna.core.console import progress, say
from hvna.core.files import replacing, write_json
from hvna.core.params import FeatureKind, FeatureSettings
from hvna.features import gqa_h5
from hvna.features.store import write_shards

_READERS = {"gqa_h5": gqa_h5}


def convert(raw: Path, kinds: Iterable[FeatureKind], settings: FeatureSettings, out: Path) -> None:
    """Write one folder of shards per kind under `out`."""
    with replacing(out) as scratch:
        counts = {}
        for kind in kinds:
            images = _READERS[settings.format].read_features(raw, kind)
            shown = progress(images, f"Converting {kind} features")
            counts[kind] = write_shards(scratch / kind, shown, settings.format, settings.dtype)
            say(f"Converted {kind} features of {counts[kind]:,} images.")
        write_json(scratch / "images.json", counts)


def image_sizes(raw: Path, settings: FeatureSettings) -> dict[str, tuple[int, int]]:
    """Width and height by image, as far as the features' metadata gives them."""
    return dict(_READERS[settings.format].read_sizes(raw))
