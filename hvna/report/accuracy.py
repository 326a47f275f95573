"""Grading predictions: a run's, or a file that was made anywhere."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hvna.analysis.accuracy import accuracy_interval, against_guesses, grade, graded_answers
from hvna.analysis.settings import Rules
from hvna.data.question_formats import read_loose_key
from hvna.data.questions import AnswerKey, majority
from hvna.data.submissions import check_submission, read_submission
from hvna.io import write_json
from hvna.report.cautions import describe_overall
from hvna.store import write_table

_IN_THE_FIRST_LINE = ("overall", "questions", "rules", "tidied_as_llava", "overall_in_lower_case")


def grade_file(
    annotations: Path,
    predictions: Path,
    choices: Path | None,
    rules: Rules | None,
    per_question: bool,
) -> dict[str, Any]:
    key, submission = read_loose_key(annotations, choices), read_submission(predictions)
    answers = submission.answers
    check_submission(predictions, submission, key, key.rows["question_id"].tolist(), annotations)
    grades = grade(key, answers, rules)
    summary = grades.summary | ({"tidied_as_llava": True} if submission.is_llava else {})
    if extra := len(answers) - len(key.rows):
        summary["predictions_not_graded"] = extra
    if per_question:
        summary["per_question"] = (100 * grades.per_question).round(2).to_dict()
    return summary


def write_grades(
    folder: Path,
    key: AnswerKey,
    predictions: Mapping[str, str],
    rules: Rules | None,
    questions: pd.DataFrame,
    scored: pd.DataFrame,
    guesses: Mapping[str, str] | None = None,
    **flags: bool,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The accuracy on the predicted `questions`, and `scored` with each one's answers and grade.

    `guesses` are those of the model that sees no image.
    """
    key = key.only(predictions)
    grades = grade(key, predictions, rules)
    accuracy = grades.summary | accuracy_interval(grades, questions) | flags
    if guesses and grades.summary:
        accuracy |= against_guesses(grades, grade(key, guesses, rules), questions)
    write_table(folder / "answers.parquet", "answers", graded_answers(key, grades, questions))
    write_json(folder / "accuracy.json", accuracy)
    return accuracy, scored.drop(columns="answers").assign(
        answer=scored["answers"].map(lambda given: majority(given) if len(given) else None),
        prediction=scored["question_id"].map(predictions),
        accuracy=scored["question_id"].map(grades.per_question),
    )


def describe_accuracy(summary: dict[str, Any]) -> str:
    lines = [describe_overall(summary)]
    for name, value in summary.items():
        title = name.replace("_", " ").capitalize()
        if isinstance(value, dict):
            lines += [f"{title}:", *(f"  {part:28}{score:7.2f}" for part, score in value.items())]
        elif name not in _IN_THE_FIRST_LINE:
            lines.append(f"{title}: {round(value, 2):g}")
    return "\n".join(lines)
