"""Scoring maps that were made elsewhere."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.files import files_under, find_files
from hvna.core.params import RemapParams, ResizeParams
from hvna.core.preset import GazeSettings
from hvna.core.store import Notes
from hvna.datasets.images import Size, describe_images, find_image_files
from hvna.datasets.readers import read_loose_questions
from hvna.gaze.map_files import MapFolder
from hvna.gaze.source import Gaze, Source, common_ids, image_sizes
from hvna.gaze.table import open_fixation_tables
from hvna.maps.resize import resize
from hvna.maps.store import GRID, row_reader
from hvna.metrics.edges import edge_maps
from hvna.metrics.evaluation import Evidence, evaluate
from hvna.report.results import write_results
from hvna.report.shown_maps import RunMaps


def score_folder(
    machine: Path,
    human: Path,
    out: Path,
    images: Path | None,
    questions: Path | None,
    table_settings: GazeSettings,
    size: int,
    name: str | None = None,
) -> str:
    """Writes the results into `out`, and returns the verdict's text."""
    with open_evidence(machine, human, images, questions, table_settings, size) as opened:
        evidence, gaze, left_out = opened
        scores, maps = evaluate(evidence), RunMaps.of(evidence)
    run = {
        "name": name or machine.resolve().name,
        "gaze": gaze,
        "resize": evidence.resizing.model_dump(),
        "images_known": bool(questions),
    }
    maps.save(out / "maps.npz")
    return write_results(out, scores, left_out, run)


@contextmanager
def open_evidence(
    machine: Path,
    human: Path,
    images: Path | None,
    questions: Path | None,
    table_settings: GazeSettings,
    size: int,
) -> Iterator[tuple[Evidence, Notes, dict[str, int]]]:
    """What there is to score, how the gaze's maps were made, and counts of what was left out."""
    ours, theirs = MapFolder(machine), _open_human(human, table_settings)
    scored = common_ids(theirs, ours.question_ids, str(machine))
    if theirs.in_pixels and (images is None or questions is None):
        raise InputError(
            f"{human} is in pixels, so each question's image size is needed. "
            "Add --images DIR and --questions FILE."
        )
    table = _questions(questions, scored)
    sizes: dict[str, Size | None] = dict.fromkeys(scored)
    if theirs.in_pixels and images:
        sizes = image_sizes(scored, table, describe_images(images, table["image_id"]))
    # The verdict and fixation metrics need finer maps. A multiple of `size` resizes to it exactly.
    times = max(math.ceil(GRID / size), RemapParams().size // size if theirs.in_pixels else 1)
    fine_size, resizing = size * times, ResizeParams(size=size)
    files = find_image_files(images, table["image_id"]) if images else {}
    if images and not files:
        fix = "Check the folder." if questions else "Add --questions FILE, which names them."
        raise InputError(
            f"{images} has no file for image {some(table['image_id'].unique())}. {fix}"
        )

    with tempfile.TemporaryDirectory() as scratch:
        paths = {side: Path(scratch) / f"{side}.npz" for side in ("human", "image")}

        def read(source: Source, side: str) -> Gaze:
            """The large maps wait on disk, so that only one set is ever in memory."""
            gaze = source.read(sizes, fine_size, resizing)
            gaze.maps.save(paths[side])
            return replace(gaze, maps=replace(gaze.maps, values=resize(gaze.maps.values, size)))

        gaze, attention = read(theirs, "human"), read(ours, "image")
        evidence = Evidence(
            questions=table,
            machine=attention.maps.values,
            human=gaze.maps.values,
            resizing=resizing,
            edges=edge_maps(files, table["image_id"].to_numpy()),
            slices=gaze.slices,
            viewer_maps=gaze.viewer_maps,
            fixations=gaze.fixations,
            fine={side: row_reader(path) for side, path in paths.items()},
        )
        left_out = {
            "machine_maps_without_gaze": len(ours.question_ids) - len(scored),
            "gaze_without_machine_map": len(theirs.question_ids) - len(scored),
            **Counter(gaze.left_out) + Counter(attention.left_out),
        }
        yield evidence, gaze.maps.notes, left_out


def _open_human(path: Path, settings: GazeSettings) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of maps or a table of fixations.")
    if path.is_dir() and (find_files(path, "*.png", "*.npy") or not files_under(path)):
        return MapFolder(path)
    return open_fixation_tables(path, settings)


def _questions(path: Path | None, scored: list[str]) -> pd.DataFrame:
    if path is None:
        return pd.DataFrame({"question_id": scored, "image_id": scored})
    table = read_loose_questions(path)
    if unknown := sorted(set(scored) - set(table["question_id"])):
        raise InputError(f"{path} has no question {some(unknown)}. Add it.")
    described = table[["question_id", "image_id", "question", "type"]]
    return pd.DataFrame({"question_id": scored}).merge(described)
