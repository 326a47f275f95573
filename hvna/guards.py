"""What DVC does not see: a user's file among its outputs, and raw data that changes in a run."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from hvna.core.errors import InputError, some
from hvna.core.files import files_under, read_json, write_json

STAMPS = Path("data/stamps.json")
# The raw data that each stage reads, by its manifest's name.
READS = {
    "questions": ("questions", "images"),
    "split": ("gaze", "features", "images"),
    "gaze": ("gaze", "images"),
    "convert": ("features",),
    "targets": ("gaze", "features", "images", "priors"),
    "train": ("model",),
    "extract": ("images", "model"),
    "probe": ("images", "model"),
    "score": ("images",),
    "report": ("images",),
}
_MODEL = r"model\.json|(weights|predictor)\.safetensors|priors\.parquet"
# The names that stages give to the files in each of their folders.
OUTPUTS = {
    "data/split": r"(training|teaching|evaluation|scored)\.parquet|notes\.json",
    "data/gaze": r"(maps|slices|viewer_maps)\.npz|(fixations|words)\.parquet",
    "data/features": r"images\.json|index\.parquet|shard-\d+\.npz",
    "data/targets": r"(train|finetune|priors)\.parquet",
    "data/base_model": _MODEL,
    "data/model": _MODEL,
    "data/remapped": r"(machine|uniform)\.npz",
    "data/resized": r"(machine|uniform|human)\.npz",
    "reports/figures": r"(scores|distribution|examples|iou|sweep|faithfulness"
    r"|(accuracy_per|training|(information_gain|cc|rho)_by)_\w+)\.(png|pdf|tex)",
}


def refuse_foreign_files() -> None:
    """DVC empties a stage's folder before it runs the stage."""
    foreign = [
        path
        for folder, names in OUTPUTS.items()
        for path in files_under(Path(folder))
        if not re.fullmatch(names, path.name)
    ]
    if foreign:
        raise InputError(
            f"hvna did not write {some(foreign)}, and this run would delete that. Move it; a "
            "study's own data goes in data/raw/<study>/."
        )


def _stamp(paths: Iterable[Path]) -> str:
    """Changes with any edit to a file there, even one that was undone."""
    digest = hashlib.sha256()
    for root in paths:
        for path in [root] if root.is_file() else files_under(root):
            stat = path.stat()
            digest.update(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()


def stamp_inputs(parts: Mapping[str, Mapping[str, Path]]) -> None:
    found = {name: list(paths.values()) for name, paths in parts.items()}
    write_json(STAMPS, {name: (list(map(str, one)), _stamp(one)) for name, one in found.items()})


def refuse_changed_inputs(stage: str) -> None:
    """Failing keeps DVC from caching the result under the data as it was when the run began."""
    stamps = read_json(STAMPS, dict[str, tuple[list[str], str]]) if STAMPS.exists() else {}
    for paths, stamp in (stamps[name] for name in READS.get(stage, ()) if name in stamps):
        if _stamp(map(Path, paths)) != stamp:
            raise InputError(f"{some(paths)} changed after this run began. Run it again.")
