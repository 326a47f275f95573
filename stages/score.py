"""Score attention against gaze, and predictions against answers."""

from hvna.core.files import write_json
from hvna.core.params import Params, Study
from hvna.core.store import read_frame
from hvna.datasets.questions import AnswerKey
from hvna.datasets.submissions import write_submission
from hvna.maps.store import Maps
from hvna.metrics.grading import grade
from hvna.metrics.scoring import score_maps
from hvna.report.results import write_results
from stages.common import ANSWER_KEY, PREDICTIONS, REPORTS, RESIZED, run


def main(params: Params, study: Study) -> None:
    predictions = dict(read_frame(PREDICTIONS, "predictions").to_numpy().tolist())
    key = AnswerKey.load(ANSWER_KEY).only(predictions)
    grades = grade(key, predictions, study.accuracy.rules)

    machine, human = Maps.load(RESIZED / "machine.npz"), Maps.load(RESIZED / "human.npz")
    scores = score_maps(machine, human)
    scores["prediction"] = scores["question_id"].map(predictions)
    scores["accuracy"] = scores["question_id"].map(grades.per_question)
    left_out = human.notes["left_out"]
    if grades.summary:
        left_out["predictions_not_graded"] = len(predictions) - len(key.rows)
    settings = {"study": params.study, **machine.notes, "gaze": human.notes["gaze"]}
    write_results(REPORTS, scores, left_out, settings, grades.summary)
    write_json(REPORTS / "accuracy.json", grades.summary)
    write_submission(REPORTS / "predictions.json", predictions, key.scorer)


if __name__ == "__main__":
    run(main)
