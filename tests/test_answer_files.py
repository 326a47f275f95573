"""Questions and answers as other tools and data sets write them."""

import json

import numpy as np
import pandas as pd
import pytest

from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings
from hvna.data.submissions import read_submission
from hvna.io import InputError
from hvna.report.accuracy import describe_accuracy, grade_file
from tests.helpers import hvna
from tests.miniatures import gqa_record


def save(path, content):
    lines = map(json.dumps, content if path.suffix == ".jsonl" else [content])
    path.write_text("\n".join(lines) + "\n")
    return path


def graded(tmp_path, key, answers, name="a.json"):
    files = save(tmp_path / "key.json", key), save(tmp_path / name, answers)
    return grade_file(*files, None, None, True)


GQA = {"1": gqa_record("a", "yes"), "2": gqa_record("a", "cup"), "3": gqa_record("b", "no")}
SAID = {"1": "Yes.", "2": "Cup", "3": "Yes"}


def test_llavas_answers_are_tidied_as_its_scripts_do(tmp_path):
    lines = [{"question_id": key, "prompt": "?", "text": text} for key, text in SAID.items()]
    summary = graded(tmp_path, GQA, lines, "a.jsonl")
    assert summary["per_question"] == {"1": 100, "2": 100, "3": 0}
    assert "as LLaVA's scripts do" in describe_accuracy(summary)
    renamed = (tmp_path / "a.jsonl").rename(tmp_path / "a.json")
    assert read_submission(renamed).answers["1"] == "yes"


def test_an_official_file_is_graded_as_given_with_a_caution(tmp_path):
    entries = [{"questionId": key, "prediction": text} for key, text in SAID.items()]
    summary = graded(tmp_path, GQA, entries)
    assert summary["overall"] == 0
    assert "they would score 66.67%" in describe_accuracy(summary)


def test_chartqa(tmp_path):
    key = [{"imgname": "a.png", "query": "How many?", "label": n} for n in ("100", "Yes", "20")]
    summary = graded(tmp_path, key, {"0": 104, "1": "yes", "2": "22"})
    assert (summary["per_question"], summary["rules"]) == ({"0": 100, "1": 100, "2": 0}, "relaxed")


def test_textvqa_cleans_both_sides_and_vizwiz_only_the_prediction(tmp_path):
    given = [["Coca-Cola"] * 10, ["two"] * 2 + ["3"] * 8]
    said = ["coca cola", "2"]
    key = {
        "data": [
            {"question_id": at, "image_id": "ab", "question": "What?", "answers": answers}
            for at, answers in enumerate(given)
        ]
    }
    entries = [{"question_id": at, "answer": text} for at, text in enumerate(said)]
    assert graded(tmp_path, key, entries)["per_question"] == {"0": 100, "1": 60}
    key = [
        {"image": f"{at}.jpg", "question": "What?", "answers": [{"answer": a} for a in answers]}
        for at, answers in enumerate([["2"] * 3 + ["a"] * 7, given[1]])
    ]
    entries = [{"image": f"{at}.jpg", "answer": "Two."} for at in range(2)]
    assert graded(tmp_path, key, entries)["per_question"] == {"0.jpg": 90, "1.jpg": 0}


def test_vqas_format_with_text_ids_and_no_types(tmp_path):
    key = {"annotations": [{"question_id": "v_1", "answers": [{"answer": "red"}] * 10}]}
    assert graded(tmp_path, key, [{"question_id": "v_1", "answer": "red"}])["overall"] == 100


def test_a_custom_study_takes_such_a_file(tmp_path):
    save(
        tmp_path / "q.jsonl", [{"question_id": 5, "image": "x/a.jpg", "text": "Why?", "answer": 3}]
    )
    questions, key = read_questions(tmp_path, QuestionSettings(format="table"))
    assert questions.iloc[0, :5].tolist() == ["5", "x/a", "Why?", ["3"], "eval"]
    assert key.scorer == "exact"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"question_id": 1, "text": "a"}\n{"question_id": 2, "te', "line 2 is cut off"),
        ('{"question_id": 1, "text": "a", "answer": "b"}', "both answer and text"),
        ('{"id": 1, "output": "a"}', "needs question_id and answer"),
        ("", "has no answers"),
    ],
)
def test_a_bad_file_of_answers(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        read_submission(tmp_path / "a.jsonl")


def test_score_takes_predictions_and_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("m", "h"):
        (tmp_path / folder).mkdir()
        for name in "12":
            np.save(f"{folder}/{name}.npy", np.random.default_rng(int(name)).random((7, 7)))
    save(tmp_path / "q.json", GQA)
    (tmp_path / "a.csv").write_text("question_id,prediction\n1,yes\n2,dog\n3,no\n9,no\n")
    options = "--machine m --human h --questions q.json --out out --name Mine --predictions a.csv"
    result = hvna("score", *options.split())
    assert "Accuracy: 66.67% of 3 questions" in result.output
    assert "Model: Mine" in result.output
    assert "predictions not graded: 1" in result.output
    scores = pd.read_parquet("out/scores.parquet")[["answer", "prediction", "accuracy"]]
    assert scores.to_numpy().tolist() == [["yes", "yes", 1], ["cup", "dog", 0]]
    (tmp_path / "a.csv").write_text("question_id,prediction\n1,yes\n")
    assert "a.csv has no answer to question 2" in hvna("score", *options.split()).output


@pytest.mark.parametrize(
    ("case", "key", "answers", "words"),
    [
        ("llava-jsonl", "questions.json", "answers.jsonl", "Accuracy: 75.00%"),
        ("chartqa-json", "test_human.json", "answers.json", "Accuracy: 75.00%"),
        ("gqa-capitals", "questions.json", "answers.json", "would score 75.00%"),
    ],
)
def test_the_reference_cases(reference, case, key, answers, words):
    folder = reference / "cases" / case
    assert (
        words
        in hvna("accuracy", "--annotations", folder / key, "--predictions", folder / answers).output
    )


@pytest.mark.parametrize("name", ["pred", "model_answer", "Response", "generated_text"])
def test_the_truth_beside_a_prediction_is_not_graded_against_itself(tmp_path, name):
    rows = [
        {"question_id": key, "answer": record["answer"], name: "yes"} for key, record in GQA.items()
    ]
    assert graded(tmp_path, GQA, rows)["per_question"] == {"1": 100, "2": 0, "3": 0}
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv")
    assert read_submission(tmp_path / "a.csv").answers == dict.fromkeys("123", "yes")


def test_a_copy_of_the_truth_beside_an_unknown_field_is_refused(tmp_path):
    rows = [{"question_id": key, "answer": one["answer"]} for key, one in GQA.items()]
    assert graded(tmp_path, GQA, [row | {"score": 0.5} for row in rows])["overall"] == 100
    with pytest.raises(InputError, match="the model's may be blip"):
        graded(tmp_path, GQA, [row | {"blip": "yes"} for row in rows])
    with pytest.raises(InputError, match="entry 1 needs"):
        graded(tmp_path, GQA, [row | {"prediction": None} for row in rows])


def test_a_short_list_holds_accepted_answers_and_not_votes(tmp_path):
    asked = {"image": "a", "question": "What?"}
    key = [
        asked | {"question_id": 1, "answer": ["red"]},
        asked | {"question_id": 2, "answers": ["ITC", "ITC Limited"]},
    ]
    assert graded(tmp_path, key, {"1": "red", "2": "itc limited"})["overall"] == 100
    assert graded(tmp_path, key[::-1], {"1": "red", "2": "limited"})["overall"] == 50


def test_chartqas_list_with_predictions_added(tmp_path):
    key = [{"imgname": "a.png", "query": "How many?", "label": n} for n in ("100", "20")]
    assert graded(tmp_path, key, [one | {"prediction": "20"} for one in key])["overall"] == 50
