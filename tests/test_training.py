import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from hvna.analysis.accuracy import Grades, against_guesses
from hvna.data.features.convert import convert
from hvna.data.features.store import grid_features, open_stores, write_shards
from hvna.data.question_formats import read_questions
from hvna.data.questions import in_split
from hvna.io import InputError
from hvna.models.info import ModelInfo
from hvna.models.saved import load_trained, save_model
from hvna.pipeline.settings import Params, load_study, plan_training
from hvna.report.cautions import describe_overall
from hvna.training.question_only import guess_answers
from hvna.training.settings import Plan
from hvna.training.supervision import Supervision
from hvna.training.train import train_model
from hvna.training.trainer import answer_loss, learning_rate_at
from tests.helpers import ROOT, extracted

STUDY = load_study("demo", ROOT / "studies")


@pytest.fixture(scope="module")
def shards(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards") / "features"
    convert(
        demo / "features",
        demo / "images",
        dict.fromkeys(["region", "grid"]),
        STUDY.features,
        folder,
    )
    return folder


@pytest.fixture
def questions(demo):
    return read_questions(demo / "questions", STUDY.questions)[0]


def train(questions, shards, seed=0, kinds=("region",), **changes):
    settings = STUDY.train.model_copy(update={"epochs": 2, "batch_size": 16} | changes)
    mcan = STUDY.mcan.model_copy(update={"dropout": 0.1, "box_features": True})
    parts = in_split(questions, "train"), in_split(questions, "eval")
    plan = Plan(mcan=mcan, train=settings, seed=seed)
    return train_model(*parts, open_stores(shards, kinds), plan, Supervision())


def rates(warmup, decay_after, moments):
    recipe = {"rate": 1e-4, "warmup_epochs": warmup, "decay_after": decay_after}
    settings = STUDY.train.model_copy(update=recipe)
    return [learning_rate_at(settings, 6400, (step - 1) // 100 + 1, step) for step in moments]


def test_the_reference_schedules():
    vqa = rates(3, (10, 12), [1, 100, 101, 201, 300, 301, 1000, 1001, 1200, 1201])
    assert vqa == pytest.approx(np.array([25, 25, 50, 75, 75, 100, 100, 20, 20, 4]) * 1e-6)
    gqa = rates(2, (8, 10), [75, 76, 150, 151, 800, 801, 1001])
    assert gqa == pytest.approx(np.array([1 / 3, 2 / 3, 2 / 3, 1, 1, 0.2, 0.04]) * 1e-4)
    assert rates(0, (), [1, 30, 60, 90]) == [1e-4] * 4
    san = load_study("vqa1-hat", ROOT / "studies").recipe("san")
    assert learning_rate_at(san, 215_375, 24, 50_001) == pytest.approx(0.3 * 3e-4, rel=1e-4)


def test_losses_are_sums():
    logits = torch.tensor([[np.log(3), 0.0], [0.0, 0.0]])
    scores = torch.tensor([[0.6, 0.0], [0.0, 0.0]], dtype=logits.dtype)
    bce = -0.6 * np.log(0.75) - 0.4 * np.log(0.25) + 3 * np.log(2)
    assert answer_loss(logits, scores, "bce") == pytest.approx(bce)
    assert answer_loss(logits, scores, "cross_entropy") == pytest.approx(-np.log(0.75))


@pytest.mark.parametrize("loss", ["bce", "cross_entropy"])
def test_the_loss_falls(questions, shards, loss):
    _, history = train(questions[:130], shards, loss=loss, epochs=12, decay_after=())
    assert history[-1].loss < history[0].loss / 3


def test_weights_follow_the_seed_and_never_the_evaluation_split(questions, shards):
    changed = questions.copy()
    evaluated = changed["split"] == "eval"
    changed.loc[evaluated, "question"] = "Something else?"
    changed["answers"] = [
        ["new"] if hide else given
        for hide, given in zip(evaluated, changed["answers"], strict=True)
    ]
    runs = ((questions, 0), (changed, 0), (questions, 1))
    first, again, other = (
        train(table, shards, seed)[0].network.classify.weight for table, seed in runs
    )
    assert first.equal(again)
    assert not first.equal(other)


def test_a_saved_model_gives_the_same_answers_and_attention(questions, shards, tmp_path):
    model, history = train(questions, shards, kinds=("region", "grid"))
    save_model(tmp_path / "model", ModelInfo(name="mcan"), model)
    evaluated = in_split(questions, "eval")
    kept = set(evaluated["question_id"][:3])
    first = extracted(model, evaluated, kept, tmp_path)
    again = extracted(load_trained(tmp_path / "model", shards), evaluated, kept, tmp_path)
    attention = first.attention
    assert first.answers == again.answers
    np.testing.assert_equal(list(map(vars, attention)), list(map(vars, again.attention)))
    right = evaluated["question_id"].map(first.answers) == evaluated["answers"].str[0]
    assert history[-1].accuracy == pytest.approx(100 * right.mean())
    assert len(attention) == 3
    assert attention[0].words == evaluated["question"][0].split()
    assert attention[0].word_weights.sum() == pytest.approx(1)
    assert (~attention[0].is_region).sum() == 49


def test_a_saved_model_refuses_other_features_damage_and_newer_formats(questions, shards, tmp_path):
    folder = tmp_path / "model"
    save_model(
        folder, ModelInfo(name="mcan"), train(questions, shards, kinds=["grid"], epochs=1)[0]
    )
    write_shards(tmp_path / "other/grid", [grid_features("1", "", np.ones((5, 2, 2)))], "gqa_h5")
    with pytest.raises(InputError, match=r"was trained on .*width 23.* holds .*width 5"):
        load_trained(folder, tmp_path / "other")
    shutil.copyfile(folder / "model.json", folder / "weights.safetensors")
    with pytest.raises(InputError, match=r"weights\.safetensors is damaged"):
        load_trained(folder, shards)
    record = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(record | {"version": 99}))
    with pytest.raises(InputError, match="Upgrade hvna"):
        load_trained(folder, shards)


def test_an_image_with_no_features_is_named_before_training(questions, shards, capsys):
    questions.loc[len(questions) - 1, "image_id"] = "n404"
    with pytest.raises(InputError, match="no region features for image n404"):
        train(questions, shards)
    assert "Epoch" not in capsys.readouterr().out


def test_no_training_questions(questions, shards):
    with pytest.raises(InputError, match="no training questions"):
        train(in_split(questions, "eval"), shards)


def test_a_diverging_loss_stops_the_run(questions, shards):
    with pytest.raises(InputError, match="loss is not finite"):
        train(questions, shards, rate=1e30)


@pytest.mark.parametrize(
    ("overrides", "count", "expected"),
    [
        ([], 6_000, ("mini", 8, 5e-4)),
        ([], 400_000, ("small", 11, 1e-4)),
        (["train.epochs=3", "mcan.size=tiny"], 6_000, ("tiny", 3, 5e-4)),
        (["+mcan.train.rate=0.01"], 6_000, ("mini", 8, 0.01)),
    ],
)
def test_the_recipe_follows_the_studys_size_but_never_overrules_a_setting(
    overrides, count, expected
):
    given = [f"studies/custom.yaml:{override}" for override in overrides]
    plan = plan_training("mcan", Params(study="custom"), load_study("custom", overrides=given))
    plan = plan.for_questions(count)
    assert (plan.mcan.size, plan.train.epochs, plan.train.rate) == expected


def test_the_question_only_model_learns_words_and_is_as_blind_as_it_should_be():
    rng = np.random.default_rng(0)
    colours = rng.choice(["red", "blue"], 300, p=[0.7, 0.3])
    rows = [("What colour is it?", [one]) for one in colours] + [("How many are there?", ["2"])] * 9
    training = pd.DataFrame([*rows, ("Unanswered", [])], columns=["question", "answers"])
    asked = pd.DataFrame({"question": ["what colour", "So how many are there", "", "unseen"]})
    assert guess_answers(training, asked, 10) == ["red", "2", "red", "red"]
    assert guess_answers(training, asked, 1) == ["red"] * 4


@pytest.mark.parametrize(
    ("right", "words"), [(80, "That beats"), (51, "does not clearly beat"), (40, "does not beat")]
)
def test_a_model_that_does_not_beat_the_blind_guess_is_told_so(right, words):
    questions = pd.DataFrame({"question_id": range(100), "image_id": range(100)})
    ours = pd.Series(np.random.default_rng(0).permutation(100) < right, dtype=float)
    guessed = Grades(pd.Series(np.arange(100) < 50, dtype=float), {"overall": 50})
    accuracy = against_guesses(Grades(ours, {}), guessed, questions)
    assert accuracy["over_question_only"]["mean"] == right - 50
    assert words in describe_overall(accuracy | {"overall": right, "questions": 100})
