"""Score attention against gaze, and predictions against answers."""

from hvna.core.params import Params, Study
from hvna.core.store import read_frame
from hvna.datasets.questions import load_questions
from hvna.maps.store import Maps
from hvna.metrics.accuracy import answer_scores
from hvna.metrics.scoring import score_maps
from hvna.report.results import write_results
from stages.common import PREDICTIONS, QUESTIONS, REPORTS, RESIZED, run


def main(params: Params, study: Study) -> None:
    machine, human = Maps.load(RESIZED / "machine.npz"), Maps.load(RESIZED / "human.npz")
    answers = read_frame(PREDICTIONS, "predictions")
    asked = answers.merge(load_questions(QUESTIONS), on="question_id")
    answers["accuracy"] = answer_scores(asked["prediction"], asked["answers"])
    settings = {"study": params.study, **machine.notes, "gaze": human.notes["gaze"]}
    write_results(REPORTS, score_maps(machine, human), human.notes["left_out"], settings, answers)


if __name__ == "__main__":
    run(main)
