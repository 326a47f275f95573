"""Score attention against gaze, and predictions against answers."""

from hvna.analysis.evaluation import evaluate, load_evidence
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import RunMaps
from hvna.analysis.settings import AccuracySettings, ScoreSettings
from hvna.data.questions import AnswerKey, load_questions
from hvna.data.submissions import write_submission
from hvna.io import content_hash, read_json, say
from hvna.pipeline.paths import (
    ANSWER_KEY,
    ATTENTION,
    EVALUATION,
    GAZE,
    PREDICTIONS,
    PROBES,
    QUESTION_ONLY,
    REMAPPED,
    REPORTS,
    RESIZED,
    SCORED,
    SPLIT,
)
from hvna.pipeline.stage import Workspace, run
from hvna.report.accuracy import write_grades
from hvna.report.results import write_accuracy_alone, write_results
from hvna.store import Metadata, read_frame, read_table


def main(
    workspace: Workspace, study: str, note: str, settings: ScoreSettings, grading: AccuracySettings
) -> None:
    table, of_answers = read_table(PREDICTIONS, "predictions")
    predictions, key = dict(table.to_pandas().to_numpy().tolist()), AnswerKey.load(ANSWER_KEY)
    evaluation, scored = load_questions(EVALUATION), load_questions(SCORED)
    guesses = dict(read_frame(QUESTION_ONLY, "predictions").to_numpy().tolist())
    accuracy, scored = write_grades(
        REPORTS, key, predictions, grading.rules, evaluation, scored, guesses
    )
    write_submission(REPORTS / "predictions.json", predictions, key.scorer)
    split = read_json(SPLIT / "notes.json", Metadata)
    left_out = split["left_out"] | {"questions_not_answered": len(evaluation) - len(predictions)}
    if accuracy:
        left_out["predictions_not_graded"] = len(predictions) - accuracy["questions"]
    run = RunInfo(study=study, note=note).updated(
        answers_cut_off=of_answers.pop("cut_off"),
        **of_answers,
        attention_hash=content_hash(ATTENTION),
        holdout=split["holdout"],
    )
    if scored.empty:
        say(write_accuracy_alone(REPORTS, scored, left_out, run, accuracy))
        return
    images = workspace.raw("images")
    evidence, of_maps, of_gaze = load_evidence(scored, ATTENTION, REMAPPED, RESIZED, GAZE, images)
    probes, of_probes = read_table(PROBES, "probes")
    run = run.updated(**of_maps, **of_probes, gaze=of_gaze["gaze"])
    scores = evaluate(evidence, settings)
    RunMaps.of(evidence).save(REPORTS / "maps.npz")
    left_out |= of_gaze["left_out"]
    say(write_results(REPORTS, scores, left_out, run, accuracy, probes.to_pandas()))


if __name__ == "__main__":
    run(main)
