"""Raw questions to one table and an answer key."""

from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings, in_split, save_questions
from hvna.io import say
from hvna.pipeline.paths import ANSWER_KEY, QUESTIONS
from hvna.pipeline.stage import Workspace, run


def main(workspace: Workspace, settings: QuestionSettings, for_training: bool) -> None:
    folder, images = workspace.raw("questions"), workspace.raw("images")
    questions, key = read_questions(folder, settings, for_training, images)
    evaluated = in_split(questions, "eval")
    save_questions(QUESTIONS, questions)
    key.save(ANSWER_KEY)
    say(f"Read {len(questions):,} questions, {len(evaluated):,} of them for evaluation.")


if __name__ == "__main__":
    run(main)
