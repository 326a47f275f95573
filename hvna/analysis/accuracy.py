"""Accuracy as the official VQA and GQA scorers give it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.settings import Rules, VqaRules
from hvna.analysis.statistics import estimate
from hvna.data.questions import AnswerKey, answer_scores
from hvna.data.vqa import normalise, strip_punctuation, tidy, trim
from hvna.io import InputError
from hvna.metrics import ACCURACY


@dataclass(frozen=True)
class Grades:
    per_question: "pd.Series[float]"  # from 0 to 1, by question id
    summary: dict[str, Any]  # in percent; `per_*` are the breakdowns


def grade(key: AnswerKey, predictions: Mapping[str, str], rules: Rules | None) -> Grades:
    """`predictions` must cover the key. With no `rules`, the data set's usual ones apply."""
    rules = rules or ("relaxed" if key.scorer == "chartqa" else "current")
    grades = _grade(key, predictions, rules)
    tidied = {question_id: tidy(answer) for question_id, answer in predictions.items()}
    if grades.summary and tidied != predictions:
        # Official scorers count `Yes.` as wrong, which a chat model's user must be told.
        lower = _grade(key, tidied, rules).summary["overall"]
        if lower > grades.summary["overall"]:
            grades.summary["overall_in_lower_case"] = lower
    return grades


def _grade(key: AnswerKey, predictions: Mapping[str, str], rules: Rules) -> Grades:
    if rules in ("exact", "relaxed") and key.scorer in ("vqa", "gqa"):
        raise InputError(
            f"{key.scorer.upper()} has an official scorer, and the {rules} rules are for your own "
            "table. Use the rules original or current."
        )
    rows = key.rows.set_index("question_id")
    if rows.empty:
        return Grades(pd.Series(dtype=float), {})
    rows["prediction"] = [predictions[question_id] for question_id in rows.index]
    decimals = 2 if key.scorer in ("vqa", "vizwiz") else 6  # VQA's official figures have two

    def percent(scores: "pd.Series[Any]") -> float:
        return round(100 * float(scores.mean()), decimals)

    more: dict[str, Any] = {}
    if key.scorer == "vqa":
        by_rules = {name: _vote_scores(rows, name) for name in get_args(VqaRules)}
        scores = by_rules[rules]
        more = {"rules": rules, "per_rules": {name: percent(s) for name, s in by_rules.items()}}
    elif key.scorer in ("textvqa", "vizwiz"):
        scores, more = _vote_scores(rows, key.scorer), {"rules": key.scorer}
    elif key.scorer in ("exact", "chartqa"):
        # pandas saves 3 as 3.0 in a column that has a blank.
        tidy = partial(re.compile(r"^(-?\d+)\.0+$").sub, r"\1") if key.scorer == "exact" else str
        right = [
            any(_matches(tidy(prediction), tidy(answer), rules == "relaxed") for answer in accepted)
            for prediction, accepted in zip(rows["prediction"], rows["answers"], strict=True)
        ]
        scores = pd.Series(right, rows.index, float)
        more = {"rules": rules} if rules == "relaxed" else {}
    else:
        scores = pd.Series(answer_scores(rows["prediction"], rows["answers"]), rows.index)
    if key.scorer == "gqa":
        more = {name: percent(part) for name, part in _gqa_parts(rows, scores).items() if len(part)}
        if rows["group"].notna().any():
            more["distribution"] = round(_distribution(rows), decimals)
    for column in rows.filter(regex="^per_").dropna(axis=1, how="all"):
        more[str(column)] = {
            str(name): percent(part) for name, part in scores.groupby(rows[column])
        }
    return Grades(scores, {"overall": percent(scores), "questions": len(scores), **more})


def _matches(prediction: str, answer: str, relaxed: bool) -> bool:
    """Relaxed, as in ChartQA (Masry et al. 2022), a number may be 5% off unless the answer is 0."""
    ours, theirs = (text.strip().lower().removesuffix(".") for text in (prediction, answer))
    if relaxed and (target := _number(theirs)) and (guess := _number(ours)) is not None:
        return abs(guess - target) / abs(target) <= 0.05
    return ours == theirs


def _number(text: str) -> float | None:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _vote_scores(rows: pd.DataFrame, rules: str) -> "pd.Series[float]":
    """VQA's accuracy. The scorers that use it differ in how they clean the answers."""
    clean = {
        "original": _original_rules,
        "current": _current_rules,
        "textvqa": _textvqa_rules,
        "vizwiz": _vizwiz_rules,
    }[rules]
    guesses, answers = zip(*map(clean, rows["prediction"], rows["answers"]), strict=True)
    return pd.Series(answer_scores(guesses, answers), rows.index)


def _original_rules(prediction: str, answers: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The scorer until March 2021, and OpenVQA's copy of it."""
    unanimous = len(set(answers)) == 1
    return normalise(prediction), answers if unanimous else list(map(strip_punctuation, answers))


def _current_rules(prediction: str, answers: Sequence[str]) -> tuple[str, Sequence[str]]:
    clean = trim if len(set(map(trim, set(answers)))) == 1 else normalise
    return clean(prediction), list(map(clean, answers))


def _textvqa_rules(prediction: str, answers: Sequence[str]) -> tuple[str, Sequence[str]]:
    texts = (text.lower().replace(",", "").replace("?", "") for text in (prediction, *answers))
    guess, *cleaned = (normalise(text.replace("'s", " 's")) for text in texts)
    return guess, cleaned


def _vizwiz_rules(prediction: str, answers: Sequence[str]) -> tuple[str, Sequence[str]]:
    return normalise(prediction), answers


def _gqa_parts(rows: pd.DataFrame, scores: "pd.Series[float]") -> "dict[str, pd.Series[Any]]":
    structure = rows["per_structural_type"]
    parts = {
        "binary": scores[structure.notna() & (structure != "query")],
        "open": scores[structure == "query"],
    }
    for name in rows.columns.intersection(["validity", "plausibility"]):
        pairs = zip(rows["prediction"], rows[name], strict=True)
        parts[name] = pd.Series([float(prediction in choices) for prediction, choices in pairs])
    return parts


def _distribution(rows: pd.DataFrame) -> float:
    """Chi-square between predicted and true answer counts in each group; lower is better."""
    true = rows.assign(answer=rows["answers"].str[0]).value_counts(["group", "answer"])
    predicted = rows.value_counts(["group", "prediction"]).reindex(true.index, fill_value=0)
    chi_square = ((true - predicted.to_numpy()) ** 2 / true).groupby(level=0).sum()
    sizes = true.groupby(level=0).sum()
    return float((chi_square * sizes).sum() / sizes.sum() / 100)


def accuracy_interval(grades: Grades, questions: pd.DataFrame) -> dict[str, float]:
    """`low` and `high` in percent, if there are enough images for an interval."""
    if grades.per_question.empty:
        return {}
    images = _images_of(grades, questions)
    percent = 100 * grades.per_question.to_frame()
    bounds = estimate(percent, images, ACCURACY).iloc[0][["low", "high"]]
    return {str(name): round(bound, 2) for name, bound in bounds.dropna().items()}


def against_guesses(grades: Grades, guessed: Grades, questions: pd.DataFrame) -> dict[str, Any]:
    """The accuracy of guesses at the same questions, and the model's lead in points."""
    leads = 100 * (grades.per_question - guessed.per_question).to_frame()
    lead = estimate(leads, _images_of(grades, questions), ACCURACY.of_differences()).iloc[0]
    bounds = {
        str(name): round(one, 2) for name, one in lead[["mean", "low", "high"]].dropna().items()
    }
    return {"question_only": guessed.summary["overall"], "over_question_only": bounds}


def _images_of(grades: Grades, questions: pd.DataFrame) -> NDArray[Any]:
    return questions.set_index("question_id")["image_id"][grades.per_question.index].to_numpy()


def graded_answers(key: AnswerKey, grades: Grades, questions: pd.DataFrame) -> pd.DataFrame:
    """Each graded question's `accuracy`, its image, and the `per_*` groups that it is in."""
    groups = key.rows.filter(regex="^(question_id$|per_)").dropna(axis=1, how="all")
    rows = questions[["question_id", "image_id", "type"]]
    rows = rows.merge(groups) if len(groups) else rows[:0]
    if "per_question_type" not in rows and rows["type"].notna().any():
        rows = rows.assign(per_question_type=rows["type"])
    return rows.drop(columns="type").assign(accuracy=rows["question_id"].map(grades.per_question))
