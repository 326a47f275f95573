"""Raw questions to one table and an answer key."""

from hvna.core.console import say
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.datasets.questions import in_split, save_questions
from hvna.datasets.readers import read_questions
from hvna.models.names import is_trained_here
from stages.common import ANSWER_KEY, QUESTIONS, run


def main(params: Params, study: Study) -> None:
    trains = is_trained_here(params.model.name, study.model) and not params.checkpoint.path
    folder, images = raw_folder(params, study, "questions"), raw_folder(params, study, "images")
    questions, key = read_questions(folder, study.questions, trains, images)
    evaluated = in_split(questions, "eval")
    save_questions(QUESTIONS, questions)
    key.save(ANSWER_KEY)
    say(f"Read {len(questions):,} questions, {len(evaluated):,} of them for evaluation.")


if __name__ == "__main__":
    run(main)
