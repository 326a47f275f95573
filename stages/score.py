"""Score attention against gaze, and predictions against answers."""

from pathlib import Path

import pandas as pd

from hvna.attention import read_attention
from hvna.core.console import say
from hvna.core.files import content_hash, read_json, write_json
from hvna.core.params import Params, ResizeParams
from hvna.core.preset import Study, raw_folder
from hvna.core.store import Notes, read_frame, read_table, write_table
from hvna.datasets.images import find_image_files
from hvna.datasets.questions import AnswerKey, load_questions
from hvna.datasets.submissions import write_submission
from hvna.maps.store import Maps, Slices, row_reader
from hvna.metrics.accuracy import majority
from hvna.metrics.edges import edge_maps
from hvna.metrics.evaluation import Evidence, evaluate
from hvna.metrics.grading import accuracy_interval, grade, graded_answers
from hvna.report.results import write_results
from hvna.report.shown_maps import RunMaps
from stages.common import (
    ANSWER_KEY,
    ATTENTION,
    EVALUATION,
    GAZE,
    PREDICTIONS,
    PROBES,
    REMAPPED,
    REPORTS,
    RESIZED,
    SCORED,
    SPLIT,
    run,
)


def main(params: Params, study: Study) -> None:
    predictions = dict(read_frame(PREDICTIONS, "predictions").to_numpy().tolist())
    key, questions = AnswerKey.load(ANSWER_KEY).only(predictions), load_questions(EVALUATION)
    grades = grade(key, predictions, study.accuracy.rules)
    accuracy = grades.summary | accuracy_interval(grades, questions)

    scored = load_questions(SCORED)
    scored["answer"] = [majority(given) if len(given) else None for given in scored.pop("answers")]
    scored["prediction"] = scored["question_id"].map(predictions)
    scored["accuracy"] = scored["question_id"].map(grades.per_question)
    machine, human = (Maps.load(RESIZED / f"{name}.npz") for name in ("machine", "human"))
    evidence = _evidence(scored, machine, human, raw_folder(params, study, "images"))
    split = read_json(SPLIT / "notes.json", Notes)
    left_out = split["left_out"] | human.notes["left_out"]
    if accuracy:
        left_out["predictions_not_graded"] = len(predictions) - len(key.rows)
    probes, notes = read_table(PROBES, "probes")
    notes = {"study": params.study, **machine.notes, "gaze": human.notes["gaze"], **notes}
    notes["attention_hash"] = content_hash(ATTENTION)
    notes["holdout"], scores = split["holdout"], evaluate(evidence, params.score)
    write_table(REPORTS / "answers.parquet", "answers", graded_answers(key, grades, questions))
    RunMaps.of(evidence).save(REPORTS / "maps.npz")
    write_json(REPORTS / "accuracy.json", accuracy)
    write_submission(REPORTS / "predictions.json", predictions, key.scorer)
    say(write_results(REPORTS, scores, left_out, notes, accuracy, probes.to_pandas()))


def _evidence(scored: pd.DataFrame, machine: Maps, human: Maps, images: Path) -> Evidence:
    tables = {path.stem: read_frame(path, path.stem) for path in GAZE.glob("*.parquet")}
    parts = {path.stem: Slices.load(path) for path in GAZE.glob("*.npz") if path.stem != "maps"}
    fine = {
        "image": REMAPPED / "machine.npz",
        "uniform": REMAPPED / "uniform.npz",
        "human": GAZE / "maps.npz",
    }
    return Evidence(
        questions=scored,
        machine=machine.values,
        uniform=Maps.load(RESIZED / "uniform.npz").values,
        human=human.values,
        fine={name: row_reader(path) for name, path in fine.items()},
        resizing=ResizeParams(**machine.notes["resize"]),
        edges=edge_maps(
            find_image_files(images, scored["image_id"]), scored["image_id"].to_numpy()
        ),
        slices=parts.get("slices"),
        viewer_maps=parts.get("viewer_maps"),
        fixations=tables.get("fixations"),
        attention=read_attention(ATTENTION)[0],
        reading=tables.get("words"),
    )


if __name__ == "__main__":
    run(main)
