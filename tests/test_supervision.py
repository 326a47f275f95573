"""The KL term, its targets, and the modes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from hvna.attention import cell_boxes
from hvna.data.features.store import ImageFeatures, open_stores, write_shards
from hvna.data.gaze.source import Gaze
from hvna.io import InputError
from hvna.maps.store import Maps
from hvna.metrics import iou
from hvna.models.base import ModelOutput
from hvna.models.packed import Ragged, Weights, attention_layers, group_by_length
from hvna.pipeline.settings import load_study
from hvna.training.datasets import Targets
from hvna.training.targets import make_targets
from hvna.training.trainer import Trainer, losses
from tests.helpers import ROOT, blobs, run_stages
from tests.test_mcan import make_batch, random_questions, tiny

RECIPE = load_study("demo", ROOT / "studies").train
STEP = Trainer.step
TRAIN = ["questions", "split", "convert", "targets", "train", "finetune"]


def kl(scores, lengths, target):
    lengths = np.array(lengths)
    layout = Ragged(lengths, group_by_length(lengths), torch.device("cpu"))
    output = ModelOutput(
        image=attention_layers([Weights.of(scores, layout)], layout),
        class_logits=torch.zeros(len(lengths), 1),
    )
    return losses(output, Targets(tokens=torch.tensor(target)), "bce")[1]


def test_kl_by_hand_with_zeros_and_padding():
    # The model gives (1/4, 3/4) and (1/2, 1/4, 1/4); the first is padded to the second's length.
    scores = torch.tensor([1.0, 3, 2, 1, 1]).log()
    expected = 0.5 * np.log(2) + 0.5 * np.log(2 / 3) + np.log(4)
    assert kl(scores, [2, 3], [0.5, 0.5, 0, 0, 1]) == pytest.approx(expected)
    assert kl(scores, [2, 3], [0.25, 0.75, 0.5, 0.25, 0.25]) == pytest.approx(0, abs=1e-6)


def test_kl_and_its_gradient_are_finite_where_the_models_weight_underflows():
    scores = torch.tensor([500.0, 0, 0], requires_grad=True)
    value = kl(scores, [2, 1], [0.0, 1, 1])
    value.backward()
    assert (value.item(), scores.grad.tolist()) == (500, [1, -1, 0])


def gradient(targets, **recipe):
    model = tiny(["region"])
    batch = make_batch(random_questions(["region"], 3))
    scores = torch.eye(3, model.config.answers)
    tokens = batch.tokens.log_softmax(torch.arange(batch.tokens.lengths.sum()) % 3.0).exp()
    Trainer(model, RECIPE.model_copy(update=recipe)).step(batch, targets(scores, tokens), 0.0, 3)
    return model.reduce_image.score.out.weight.grad


def test_the_weight_scales_the_kl_term_and_both_terms_are_reduced_alike():
    answers, attention = gradient(lambda s, _: Targets(s)), gradient(lambda _, t: Targets(None, t))
    assert gradient(lambda s, t: Targets(s, t, None, 0)).equal(answers)
    both = answers + 25 * attention
    for reduction, divisor in (("sum", 1), ("mean", 3)):
        found = gradient(lambda s, t: Targets(s, t, None, 25), reduction=reduction)
        torch.testing.assert_close(found, both / divisor, rtol=1e-4, atol=1e-4)
    assert gradient(lambda s, t: Targets(s, t, None, 25), clip=0.01).abs().max() == pytest.approx(
        0.01
    )


@pytest.fixture
def targets(tmp_path):
    boxes = {"region": np.array([[0, 0, 1, 1], [0.5, 0, 1, 0.5]]), "grid": cell_boxes(1, 2)}
    for kind, own in boxes.items():
        images = [ImageFeatures(name, "", np.ones((2, 3)), own) for name in "abcd"]
        write_shards(tmp_path / kind, images, "")
    questions = pd.DataFrame({"question_id": list("1234"), "image_id": list("abcd")})
    questions = questions.assign(question="A t-shirt?", answers=[["x"], ["x"], ["x"], []])
    maps = np.float32([[[0, 1], [0, 0]], [[0, 0], [1, 0]], [[0, 0], [0, 0]], [[1, 1], [1, 1]]])
    reading = pd.DataFrame({"position": range(3), "word": ["A", "t", "shirt"], "dwell": [2, 1, 5]})
    gaze = Gaze(Maps(list("1234"), maps), words=reading.assign(question_id="1", viewer="v"))
    stores = open_stores(tmp_path, ["grid", "region"])
    return lambda target: make_targets(questions, gaze, stores, target)


def test_the_controls_of_edges_and_of_the_other_question(tmp_path):
    questions = pd.DataFrame({"question_id": list("123"), "image_id": list("aab"), "question": "?"})
    questions, maps = questions.assign(answers=[[]] * 3), blobs(np.eye(3, 2) * 0.6 + 0.2)
    gaze, pixels = Gaze(Maps(list("123"), maps)), np.zeros((112, 112), np.uint8)
    table, about = make_targets(questions, gaze, {}, "other_question")
    expected = maps[[1, 0]].reshape(2, -1)
    np.testing.assert_allclose(
        np.stack(table["tokens"]), expected / expected.sum(1, keepdims=True), rtol=1e-5
    )
    assert about["left_out"]["questions_alone_on_their_image"] == 1
    pixels[:, 21:] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="edges needs image b"):
        make_targets(questions, gaze, {}, "edges", tmp_path)
    Image.fromarray(pixels.T).save(tmp_path / "b.png")
    edges = np.stack(make_targets(questions, gaze, {}, "edges", tmp_path)[0]["tokens"])
    edges = edges.reshape(3, 56, 56)
    assert [edges[1, :, 10].sum(), edges[2, 10].sum()] == pytest.approx([1, 1])


def test_targets_by_hand(targets):
    table, about = targets("human")
    first, second = [1 / 7, 4 / 7, 0, 2 / 7], [1 / 3, 0, 2 / 3, 0]
    np.testing.assert_allclose(table["tokens"].tolist(), [first, second], atol=1e-7)
    np.testing.assert_allclose(table["words"].tolist(), [[0.25, 0.75], [0, 0]])
    assert about["left_out"] == {"empty_maps": 1, "questions_without_answer": 1}
    for control, expected in (("shuffled", [second, first]), ("centre", np.full((2, 4), 0.25))):
        other, about_other = targets(control)
        np.testing.assert_allclose(other["tokens"].tolist(), expected, atol=1e-7)
        assert (about_other, other["question_id"].tolist()) == (about, ["1", "2"])
        assert not np.any(other["words"].tolist())


def test_iou_by_hand():
    machine, human = (
        np.array([[[10, 5, 2, 0]], [[0, 0, 0, 0]]]),
        np.array([[[0.1, 0.3, 0.3, 0]]] * 2),
    )
    found = [iou(machine, human, threshold) for threshold in (0.1, 0.3, 0.5, 0.9)]
    np.testing.assert_allclose(found, [[x, np.nan] for x in (1, 2 / 3, 1 / 3, 0)])


def batches(monkeypatch, *settings):
    """Each training step's words, and whether it was supervised."""
    seen = []

    def watched(trainer, batch, targets, *more):
        seen.append((batch.word_ids.tolist(), targets.tokens is not None))
        return STEP(trainer, batch, targets, *more)

    monkeypatch.setattr(Trainer, "step", watched)
    run_stages(*settings, only=TRAIN)
    return seen


def test_each_modes_batches(study, monkeypatch):
    plain = batches(monkeypatch)
    assert {supervised for _, supervised in plain} == {False}
    multitask = batches(monkeypatch, "supervision.mode=multitask")
    assert multitask[::2] == plain
    assert [supervised for _, supervised in multitask[1::2]] == [True] * len(plain)
    assert (
        batches(monkeypatch, "supervision.mode=multitask", "supervision.target=centre") == multitask
    )
    only = batches(monkeypatch, "supervision.mode=gaze_only")
    assert [supervised for _, supervised in only] == [True] * len(plain)
    tuned = batches(monkeypatch, "supervision.mode=finetune", "supervision.finetune_epochs=2")
    steps = 2 * (len(pd.read_parquet("data/split/supervised.parquet")) // 16)
    assert tuned[: len(plain)] == plain
    assert [supervised for _, supervised in tuned[len(plain) :]] == [True] * steps
    curves = pd.read_csv("reports/training.csv")
    assert (curves["epoch"].tolist(), curves["kl"].count()) == ([1, 2, 3], 2)


def move_gaze(part):
    moved = pd.read_parquet(f"data/split/{part}.parquet")["question_id"]
    for name, column in (("fixations", "x"), ("words", "dwell")):
        rows = pd.read_csv(path := f"data/raw/demo/gaze/{name}.csv", dtype={"question_id": str})
        rows.loc[rows["question_id"].isin(moved), column] = 1 + rows[column] * 7 % 250
        rows.to_csv(path, index=False)


@pytest.mark.parametrize(
    "settings",
    [
        "model.name=san supervision.mode=multitask supervision.target=shuffled",
        "model.name=san supervision.mode=gaze_only model.feature=both",
        "supervision.mode=finetune supervision.extend=true model.feature=region",
        "supervision.mode=multitask supervision.extend=true prior.source=predictor",
    ],
)
def test_the_scored_questions_gaze_never_reaches_the_model(study, settings):
    def outputs():
        run_stages(*settings.split(), only=[*TRAIN, "extract"])
        files = ("model/weights.safetensors", "predictions.parquet", "attention.parquet")
        return [Path("data", name).read_bytes() for name in files]

    first = outputs()
    move_gaze("scored")
    assert outputs() == first
    move_gaze("supervised")
    assert outputs()[0] != first[0]


def test_supervision_moves_attention_and_its_skips_reach_the_results(study):
    def jsd(mode):
        run_stages(
            f"supervision.mode={mode}",
            "studies/demo.yaml:train.epochs=20",
            "studies/demo.yaml:train.decay_after=[]",
        )
        return json.loads(Path("reports/metrics.json").read_text())

    before = jsd("none")
    lost = pd.read_parquet("data/split/supervised.parquet")["question_id"][0]
    rows = pd.read_csv(path := "data/raw/demo/gaze/fixations.csv", dtype={"question_id": str})
    rows.assign(x=rows["x"].where(rows["question_id"] != lost, -50)).to_csv(path, index=False)
    after = jsd("multitask")
    assert after["image"]["jsd"] < before["image"]["jsd"] - 0.05
    assert after["centre"] == before["centre"]
    assert after["left_out"]["teaching_empty_maps"] == 1
