"""Score attention against gaze, and predictions against answers."""

from hvna.core.console import say
from hvna.core.files import content_hash, read_json, write_json
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.core.store import Notes, read_frame, read_table, write_table
from hvna.datasets.questions import AnswerKey, load_questions
from hvna.datasets.submissions import write_submission
from hvna.metrics.accuracy import majority
from hvna.metrics.evaluation import evaluate
from hvna.metrics.grading import accuracy_interval, grade, graded_answers
from hvna.metrics.stored import load_evidence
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
    images = raw_folder(params, study, "images")
    evidence, made, of_gaze = load_evidence(scored, ATTENTION, REMAPPED, RESIZED, GAZE, images)
    split = read_json(SPLIT / "notes.json", Notes)
    left_out = split["left_out"] | of_gaze["left_out"]
    if accuracy:
        left_out["predictions_not_graded"] = len(predictions) - len(key.rows)
    probes, notes = read_table(PROBES, "probes")
    notes = {"study": params.study, **made, "gaze": of_gaze["gaze"], **notes}
    notes["attention_hash"] = content_hash(ATTENTION)
    notes["holdout"], scores = split["holdout"], evaluate(evidence, params.score)
    write_table(REPORTS / "answers.parquet", "answers", graded_answers(key, grades, questions))
    RunMaps.of(evidence).save(REPORTS / "maps.npz")
    write_json(REPORTS / "accuracy.json", accuracy)
    write_submission(REPORTS / "predictions.json", predictions, key.scorer)
    say(write_results(REPORTS, scores, left_out, notes, accuracy, probes.to_pandas()))


if __name__ == "__main__":
    run(main)
