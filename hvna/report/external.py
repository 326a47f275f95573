"""Scoring maps that were made elsewhere."""

from collections import Counter
from pathlib import Path

from hvna.core.errors import InputError, some
from hvna.core.params import GazeSettings
from hvna.datasets.images import Size, describe_images
from hvna.datasets.readers import read_loose_questions
from hvna.gaze.map_files import MapFolder
from hvna.gaze.source import Source, common_ids, image_sizes
from hvna.gaze.table import open_fixation_tables
from hvna.metrics.scoring import score_maps
from hvna.report.results import write_results


def score_folder(
    machine: Path,
    human: Path,
    out: Path,
    images: Path | None,
    questions: Path | None,
    blur: float,
    size: int,
) -> None:
    ours = MapFolder(machine)
    if not human.exists():
        raise InputError(f"{human} does not exist. Give a folder of maps or a table of fixations.")
    theirs: Source = (
        MapFolder(human)
        if human.is_dir()
        else open_fixation_tables(human, GazeSettings(format="table", blur=blur))
    )
    scored = common_ids(theirs, ours.question_ids, str(machine))
    sizes: dict[str, Size | None] = dict.fromkeys(scored)
    if theirs.in_pixels:
        if images is None or questions is None:
            raise InputError(
                f"{human} is in pixels, so each question's image size is needed. "
                "Add --images DIR and --questions FILE."
            )
        table = read_loose_questions(questions)
        if unknown := sorted(set(scored) - set(table["question_id"])):
            raise InputError(f"{questions} has no question {some(unknown)}. Add it.")
        table = table[table["question_id"].isin(scored)]
        sizes = image_sizes(scored, table, describe_images(images, table["image_id"]))

    gaze, attention = theirs.read(sizes, size), ours.read(sizes, size)
    left_out = {
        "machine_maps_without_gaze": len(ours.question_ids) - len(scored),
        "gaze_without_machine_map": len(theirs.question_ids) - len(scored),
        **Counter(gaze.left_out) + Counter(attention.left_out),
    }
    run = {"gaze": gaze.maps.notes, "resize": {"size": size, "method": "area"}}
    write_results(out, score_maps(attention.maps, gaze.maps), left_out, run)
