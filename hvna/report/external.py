"""Scoring maps that were made elsewhere."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from hvna.analysis.evaluation import SCORED_COLUMNS, Evidence, evaluate
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import RunMaps
from hvna.analysis.settings import Rules
from hvna.data.areas import read_areas
from hvna.data.edges import edge_maps
from hvna.data.gaze.exports import FIXATION_SUFFIXES
from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.gaze.map_files import MAP_SUFFIXES, MapFolder
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import common_ids
from hvna.data.images import Images, describe_images, find_image_files, image_sizes
from hvna.data.question_formats import read_loose_key, read_loose_questions
from hvna.data.submissions import check_submission, read_submission
from hvna.io import InputError, files_under, plain_suffix, some
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.maps.store import GRID
from hvna.report.accuracy import write_grades
from hvna.report.publishing import publishing, written_before
from hvna.report.results import write_results
from hvna.store import Metadata


@dataclass(frozen=True)
class Inputs:
    machine: Path
    human: Path
    images: Path | None
    questions: Path | None
    gaze: GazeSettings
    size: int = 14
    areas: Path | None = None


@dataclass(frozen=True)
class Answers:
    predictions: Path
    annotations: Path
    rules: Rules | None


def gaze_format(human: Path) -> str:
    """`maps` or `table`, by which of the two a folder has more files of."""
    if not human.exists():
        raise InputError(f"{human} does not exist. Give a folder of maps or a table of fixations.")
    suffixes = [plain_suffix(path) for path in files_under(human)]
    maps, tables = (sum(map(suffixes.count, kind)) for kind in (MAP_SUFFIXES, FIXATION_SUFFIXES))
    return "maps" if human.is_dir() and maps >= tables else "table"


def score_and_publish(
    inputs: Inputs, answers: Answers | None, name: str | None, out: Path, report: bool
) -> str:
    """All of `hvna score`. Returns the verdict's text."""
    report = report or "index.html" in written_before(out)  # which would now be wrong
    with publishing(out) as scratch:
        verdict = _score_folder(inputs, scratch, name, answers)
        if report:
            from hvna.report.page.run_page import write_run_page  # matplotlib is slow to load

            write_run_page(scratch, inputs.images)
    return verdict


def answers_to_grade(
    predictions: Path | None, annotations: Path | None, questions: Path | None, rules: Rules | None
) -> Answers | None:
    if predictions and questions:
        return Answers(predictions, annotations or questions, rules)
    if predictions or annotations or rules:
        raise InputError("grading needs both --predictions and --questions. Add them.")
    return None


def _score_folder(inputs: Inputs, out: Path, name: str | None, answers: Answers | None) -> str:
    accuracy = None
    evidence, gaze, left_out = read_evidence(inputs)
    if answers:
        accuracy, scored = _grade(answers, inputs, evidence.questions, out, left_out)
        evidence = replace(evidence, questions=scored)
    scores, maps = evaluate(evidence), RunMaps.of(evidence)
    run = RunInfo(name=name or inputs.machine.resolve().name).updated(
        gaze=gaze,
        resize=evidence.resizing.model_dump(),
        images_known=bool(inputs.questions),
    )
    maps.save(out / "maps.npz")
    return write_results(out, scores, left_out, run, accuracy)


def _grade(
    answers: Answers, inputs: Inputs, scored: pd.DataFrame, out: Path, left_out: dict[str, int]
) -> tuple[Metadata, pd.DataFrame]:
    """Every predicted question that has an answer is graded, and every scored one must be."""
    assert inputs.questions
    questions = read_loose_questions(inputs.questions, inputs.images)
    whole, submission = read_loose_key(answers.annotations), read_submission(answers.predictions)
    key, predictions = whole.only(questions["question_id"]), submission.answers
    if key.rows.empty:
        raise InputError(f"{answers.annotations} answers no question of {inputs.questions}.")
    needed = key.only(scored["question_id"]).rows["question_id"].tolist()
    check_submission(answers.predictions, submission, key, needed, inputs.machine)
    given = dict(zip(key.rows["question_id"], key.rows["answers"], strict=True))
    scored = scored.assign(answers=[given.get(one, []) for one in scored["question_id"]])
    left_out["predictions_not_graded"] = len(predictions.keys() - given.keys())
    left_out["questions_without_prediction"] = len(given.keys() - predictions.keys())
    flags = {"tidied_as_llava": True} if submission.is_llava else {}
    return write_grades(out, key, predictions, answers.rules, questions, scored, None, **flags)


def read_evidence(inputs: Inputs) -> tuple[Evidence, Metadata, dict[str, int]]:
    """What there is to score, how the gaze's maps were made, and counts of what was left out."""
    folder, size = inputs.images, inputs.size
    if inputs.gaze.format == "table" and not (folder and inputs.questions):
        raise InputError(
            f"{inputs.human} has fixations, so each question's image size is needed. "
            "Add --images DIR and --questions FILE."
        )
    questions = read_loose_questions(inputs.questions, folder) if inputs.questions else None
    ours, theirs = MapFolder(inputs.machine), open_gaze(inputs.human, inputs.gaze, questions)
    scored = common_ids(theirs, ours.question_ids, str(inputs.machine))
    table = _scored_questions(inputs.questions, questions, scored)
    files = find_image_files(folder, table["image_id"]) if folder else {}
    if folder and not files:
        fix = "Check the folder." if inputs.questions else "Add --questions FILE, which names them."
        raise InputError(
            f"{folder} has no file for image {some(table['image_id'].unique())}. {fix}"
        )

    @cache
    def images() -> Images:
        return describe_images(folder, table["image_id"]) if folder else {}

    # The verdict and fixation metrics need finer maps. A multiple of `size` resizes to it exactly.
    times = max(math.ceil(GRID / size), RemapSettings().size // size if theirs.in_pixels else 1)
    fine, resizing = size * times, ResizeSettings(size=size)
    gaze = read_gaze(theirs, inputs.gaze, table, folder, lambda _: images(), fine, resizing)
    attention = ours.read(sizes := image_sizes(scored, table, images()), fine, resizing)
    evidence = Evidence(
        questions=table,
        machine=resize(attention.maps.values, size),
        human=resize(gaze.maps.values, size),
        resizing=resizing,
        edges=edge_maps(files, table["image_id"].to_numpy()),
        slices=gaze.slices,
        viewer_maps=gaze.viewer_maps,
        areas=read_areas(inputs.areas, sizes) if inputs.areas else None,
        fixations=None if gaze.fixations is None else gaze.fixations[SCORED_COLUMNS],
        fine={"human": gaze.maps.values.__getitem__, "image": attention.maps.values.__getitem__},
    )
    left_out = {
        "machine_maps_without_gaze": len(ours.question_ids) - len(scored),
        "gaze_without_machine_map": len(theirs.question_ids) - len(scored),
        **Counter(gaze.left_out) + Counter(attention.left_out),
    }
    return evidence, gaze.maps.metadata, left_out


def _scored_questions(
    path: Path | None, questions: pd.DataFrame | None, scored: list[str]
) -> pd.DataFrame:
    if questions is None:
        return pd.DataFrame({"question_id": scored, "image_id": scored})
    if unknown := sorted(set(scored) - set(questions["question_id"])):
        raise InputError(f"{path} has no question {some(unknown)}. Add it.")
    described = questions[["question_id", "image_id", "question", "type"]]
    return pd.DataFrame({"question_id": scored}).merge(described)
