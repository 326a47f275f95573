"""Score attention against gaze, and predictions against answers."""

from hvna.core.console import say
from hvna.core.files import content_hash, read_json
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.core.store import Notes, read_table
from hvna.datasets.questions import AnswerKey, load_questions
from hvna.datasets.submissions import write_submission
from hvna.metrics.evaluation import evaluate
from hvna.metrics.stored import load_evidence
from hvna.report.accuracy import write_grades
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
    table, of_answers = read_table(PREDICTIONS, "predictions")
    predictions, key = dict(table.to_pandas().to_numpy().tolist()), AnswerKey.load(ANSWER_KEY)
    questions = map(load_questions, (EVALUATION, SCORED))
    accuracy, scored = write_grades(REPORTS, key, predictions, study.accuracy.rules, *questions)
    images = raw_folder(params, study, "images")
    evidence, made, of_gaze = load_evidence(scored, ATTENTION, REMAPPED, RESIZED, GAZE, images)
    split = read_json(SPLIT / "notes.json", Notes)
    left_out = split["left_out"] | of_gaze["left_out"]
    if accuracy:
        left_out["predictions_not_graded"] = len(predictions) - accuracy["questions"]
    probes, notes = read_table(PROBES, "probes")
    notes = {"study": params.study, **made, "gaze": of_gaze["gaze"], **notes}
    notes["attention_hash"], notes["holdout"] = content_hash(ATTENTION), split["holdout"]
    notes["answers_cut_off"] = of_answers.get("cut_off", 0)
    scores = evaluate(evidence, params.score)
    RunMaps.of(evidence).save(REPORTS / "maps.npz")
    write_submission(REPORTS / "predictions.json", predictions, key.scorer)
    say(write_results(REPORTS, scores, left_out, notes, accuracy, probes.to_pandas()))


if __name__ == "__main__":
    run(main)
