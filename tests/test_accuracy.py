import json

import pytest

from hvna.data.vqa import normalise, read_vqa_files
from tests.helpers import hvna
from tests.miniatures import dump, gqa_record


def accuracy(annotations, predictions, *options):
    result = hvna(
        "accuracy", "--annotations", annotations, "--predictions", predictions, "--json", *options
    )
    return json.loads(result.output) if result.exit_code == 0 else result.output


@pytest.mark.parametrize(("rules", "overall"), [("original", 68.21), ("current", 58.73)])
def test_vqa_equals_the_official_scorer(reference, rules, overall):
    expected = json.loads((reference / "oracles/accuracy/vqa_expected.json").read_text())[rules]
    files = "data/vqa2/v2_mscoco_val2014_annotations.json", "oracles/accuracy/vqa_predictions.json"
    ours = accuracy(*(reference / name for name in files), "--rules", rules, "--per-question")
    assert {name: ours[name] for name in expected} == expected
    assert (ours["overall"], ours["rules"]) == (overall, rules)
    assert ours["per_rules"] == {"original": 68.21, "current": 58.73}


def test_gqa_equals_the_official_scorer(reference):
    expected = json.loads((reference / "oracles/accuracy/gqa_expected.json").read_text())
    files = "data/gqa/testdev_balanced_questions.json", "oracles/accuracy/gqa_predictions.json"
    ours = accuracy(*(reference / name for name in files))
    names = {
        "accuracy": "overall",
        "accuracyPerStructuralType": "per_structural_type",
        "accuracyPerSemanticType": "per_semantic_type",
        "accuracyPerLength": "per_length",
        "accuracyPerSteps": "per_steps",
    }
    for name, value in expected.items():
        scores = (
            {part: pair[0] for part, pair in value.items()} if isinstance(value, dict) else value
        )
        assert ours[names.get(name, name)] == pytest.approx(scores, abs=1e-6), name


def test_real_vqa_files(reference):
    folder = reference / "data/vqa2"
    for names, count in (
        (
            ("v2_OpenEnded_mscoco_val2014_questions.json", "v2_mscoco_val2014_annotations.json"),
            1000,
        ),
        (
            (
                "v2_OpenEnded_mscoco_train2014_questions.json",
                "v2_mscoco_train2014_annotations.json",
            ),
            5,
        ),
        (("48k/questions.json.gz", "48k/annotations.json.gz"), 48_061),
    ):
        questions, key = read_vqa_files(*(folder / name for name in names))
        assert len(questions) == len(key.rows) == count
        assert (questions["question_id"].str[:-3] == questions["image_id"]).all()
        assert set(questions["answers"].map(len)) == {10}


@pytest.mark.parametrize(
    ("answer", "cleaned"),
    [
        ("The dog.", "dog"),
        ("Two", "2"),
        ("none", "0"),
        ("1,000", "1000"),
        ("t-shirt", "t shirt"),
        ("1,000 t-shirts", "1000 tshirts"),
        ("3.5", "3.5"),
        ("10:30", "10:30"),
        ("U.S.A.", "usa"),
        ("dont", "don't"),
        ("couldnt've", "couldn't've"),
        ("Im", "im"),
        ("a", ""),
    ],
)
def test_normalisation(answer, cleaned):
    assert normalise(answer) == cleaned


@pytest.mark.parametrize(
    ("votes", "prediction", "original", "current"),
    [(["yes"] * 10, "Yes", 100, 0), (["none"] * 2 + ["1"] * 8, "none", 0, 60)],
)
def test_where_the_two_vqa_scorers_differ(tmp_path, votes, prediction, original, current):
    record = {"question_id": 1, "question_type": "is", "answer_type": "other"}
    dump(
        tmp_path / "a.json", {"annotations": [record | {"answers": [{"answer": v} for v in votes]}]}
    )
    dump(tmp_path / "p.json", [{"question_id": 1, "answer": prediction}])
    ours = accuracy(tmp_path / "a.json", tmp_path / "p.json")
    assert ours["per_rules"] == {"original": original, "current": current}
    assert (ours["overall"], ours["rules"]) == (current, "current")


def test_gqa_by_hand(tmp_path):
    query = {
        "types": {"structural": "query", "semantic": "attr", "detailed": "direct"},
        "groups": {"global": "color"},
    }
    records = {
        "01": gqa_record("i", "red", **query),
        "02": gqa_record("i", "red", **query),
        "03": gqa_record("i", "color", "twoCommon"),
        "04": gqa_record("i", "yes"),
        "05": gqa_record("i", "yes", isBalanced=False),
    }
    guesses = {"01": "red", "02": "blue", "03": "shape", "04": "Yes", "05": "yes"}
    dump(tmp_path / "q.json", records)
    dump(tmp_path / "p.json", [{"questionId": k, "prediction": v} for k, v in guesses.items()])
    dump(
        tmp_path / "c.json",
        {key: {"valid": ["red", "blue", "yes"], "plausible": ["red"]} for key in records},
    )
    ours = accuracy(tmp_path / "q.json", tmp_path / "p.json", "--choices", tmp_path / "c.json")
    expected = {
        "overall": 25,
        "questions": 4,
        "open": 50,
        "binary": 0,
        "validity": 75,
        "plausibility": 50,
        "predictions_not_graded": 1,
    }
    expected["distribution"] = (1 - 2) ** 2 / 2 / 100
    assert {name: ours[name] for name in expected} == expected
    text = hvna(
        "accuracy", "--annotations", tmp_path / "q.json", "--predictions", tmp_path / "p.json"
    ).output
    assert "Accuracy: 25.00% of 4 questions." in text
    assert "Validity" not in text


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"questionId": 1, "prediction": "a"}], "no answer to question 01"),
        ([{"questionId": "01", "prediction": "a"}] * 2, "answers question 01 twice"),
        ([{"questionId": "01"}], "entry 1 needs"),
        ({"01": ["a"]}, "expected layout"),
    ],
)
def test_bad_predictions(tmp_path, entries, message):
    (tmp_path / "q.csv").write_text("question_id,image,question,answer\n01,i,Why?,a")
    dump(tmp_path / "p.json", entries)
    assert message in accuracy(tmp_path / "q.csv", tmp_path / "p.json")


def test_chartqas_relaxed_rules(tmp_path):
    cases = [("100", "104.9", 1), ("100", "105.1", 0), ("-20", "-19.5", 1), ("40%", "0.41", 1)]
    cases += [
        ("40%", "40", 0),
        ("0", "0.001", 0),
        ("0", "0", 1),
        ("U.S.", "u.s", 1),
        ("nan", "NaN", 1),
    ]
    rows = "".join(f"q{at},i,Q?,{answer}\n" for at, (answer, _, _) in enumerate(cases))
    (tmp_path / "q.csv").write_text("question_id,image,question,answer\n" + rows)
    given = [{"questionId": f"q{at}", "prediction": case[1]} for at, case in enumerate(cases)]
    (tmp_path / "p.json").write_text(json.dumps(given))
    files = "--annotations", tmp_path / "q.csv", "--predictions", tmp_path / "p.json"
    found = json.loads(
        hvna("accuracy", *files, "--rules", "relaxed", "--per-question", "--json").output
    )
    assert list(found["per_question"].values()) == [100 * right for _, _, right in cases]
    assert "33.33% of 9 questions." in hvna("accuracy", *files).output
    assert "under ChartQA's relaxed rules" in hvna("accuracy", *files, "--rules", "relaxed").output
