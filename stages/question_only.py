"""Guess the evaluated answers without the images, if a model is trained here."""

from hvna.data.questions import load_questions
from hvna.pipeline.paths import EVALUATION, QUESTION_ONLY, TRAINING
from hvna.pipeline.stage import Workspace, run
from hvna.store import write_table
from hvna.training.question_only import guess_answers


def main(workspace: Workspace, max_answers: int | None) -> None:
    asked, guesses = load_questions(EVALUATION), []
    asked = asked[asked["answers"].map(len) > 0]
    if max_answers and len(asked):
        guesses = guess_answers(load_questions(TRAINING), asked, max_answers)
    table = asked[["question_id"]][: len(guesses)].assign(answer=guesses)
    write_table(QUESTION_ONLY, "predictions", table.reset_index(drop=True))


if __name__ == "__main__":
    run(main)
