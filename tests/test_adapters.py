"""Supervising pretrained models with LoRA: the real classes, with tiny random weights."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from PIL import Image

from benchmarks.usual_loop import UsualLoop
from hvna.attention import read_attention
from hvna.data.images import load_rgb
from hvna.io import InputError
from hvna.maps.render import pooled_on
from hvna.models.base import InputImage
from hvna.models.info import ModelInfo
from hvna.models.saved import save_adapter
from hvna.resume import CheckpointFolder
from hvna.training import trainer
from hvna.training.adapters import _PAIR_WEIGHT, chartgaze_loss, kl_loss, paired_loss, train_adapter
from hvna.training.settings import SupervisionSettings
from hvna.training.supervision import Supervision
from tests.helpers import answered, blobs, flip_a_byte, hvna, load_pretrained_model, run_stages
from tests.tiny_models import TINY, save_tiny_pix2struct

MAPS = blobs(np.array([[0.4, 0.2], [0.6, 0.8], [0.4, 0.8], [0.6, 0.2]]))
QUESTIONS = pd.DataFrame(
    {
        "question_id": list("abcd"),
        "image_id": list("1122"),
        "question": ["what is red ?", "how many circles are there ?", "what", "is there a circle"],
        "answers": [["circle"], ["many circles"], ["red"], ["a"]],
        "tokens": list(MAPS.reshape(4, -1)),
    }
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    names = ("blip", "smolvlm", "llava", "qwen 3")
    return {name: TINY[name](tmp_path_factory.mktemp("model")) for name in names}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for name in "12":
        Image.fromarray(rng.integers(0, 256, (60, 90, 3), np.uint8)).save(folder / f"{name}.png")
    return {name: folder / f"{name}.png" for name in "12"}


def trained(folder, files, questions=QUESTIONS, checkpoints=None, **settings):
    model = load_pretrained_model(folder, max_tokens=16)
    given = SupervisionSettings(**{"mode": "finetune", "finetune_epochs": 2} | settings)
    supervision = Supervision(given, questions)
    return model, *train_adapter(model, files, supervision, 0, checkpoints=checkpoints)


def lora_weights(adapted):
    return torch.cat([one.detach().ravel() for one in adapted.parameters() if one.requires_grad])


def test_the_losses_by_hand():
    attention, human = torch.tensor([[0.1, 0.1, 0.2]]), torch.tensor([[0.5, 0.5, 0.0]])
    assert kl_loss(attention, human) == paired_loss(attention, human) == pytest.approx(np.log(2))
    assert chartgaze_loss(attention, human) == pytest.approx(2 * 0.5**2 / 0.1 + 1 / 1.1)
    # Each of two questions makes its own gaze three times as likely as the other does.
    attention, human = torch.tensor([[3.0, 1], [1, 3]]), torch.eye(2)
    expected = 2 * np.log(4 / 3) + _PAIR_WEIGHT * np.log(1 + 9.0**-2)
    assert paired_loss(attention, human) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["blip", "llava"])
def test_weight_0_equals_plain_fine_tuning(tiny, files, family):
    """By transformers' own forward pass and peft, one question at a time."""
    model, adapted, history = trained(tiny[family], files, weight=0, finetune_epochs=3)
    usual = UsualLoop(str(tiny[family]))
    torch.manual_seed(0)
    plain = get_peft_model(
        usual.model, LoraConfig(r=16, lora_alpha=16, target_modules=model.ADAPTED)
    )
    optimiser = torch.optim.Adam(plain.eval().parameters(), 2e-3, (0.9, 0.98), 1e-9)
    for step in range(3):
        optimiser.zero_grad()
        optimiser.param_groups[0]["lr"], loss = 2e-3 * 0.1 ** (step / 3), 0
        for row in QUESTIONS.itertuples():
            inputs = dict(usual.inputs(load_rgb(files[row.image_id]), row.question))
            if family == "blip":
                said = usual.tokenizer(row.answers, return_tensors="pt").input_ids[:, 1:]
                patches = usual.model.vision_model(inputs["pixel_values"])[0]
                asked = usual.model.text_encoder(inputs["input_ids"], encoder_hidden_states=patches)
                ids = torch.cat([torch.tensor([[usual.model.decoder_start_token_id]]), said], 1)
                logits = usual.model.text_decoder(ids, encoder_hidden_states=asked[0]).logits
            else:
                said = usual.tokenizer(f" {row.answers[0]}<end>", return_tensors="pt").input_ids
                ids = torch.cat([inputs["input_ids"], said], 1)
                logits = usual.model(ids, pixel_values=inputs["pixel_values"]).logits
            logs = logits[0, -said.shape[1] - 1 : -1].log_softmax(1)
            loss = loss - logs.gather(1, said.T).sum() / 4
        loss.backward()
        optimiser.step()
        assert history[step].loss == pytest.approx(loss.item(), rel=1e-4)
    assert history[2].loss < 0.99 * history[0].loss
    assert (lora_weights(adapted) - lora_weights(plain)).abs().mean() < 1e-6


@pytest.mark.parametrize(
    ("family", "loss"),
    [("blip", "paired"), ("blip", "chartgaze"), ("smolvlm", "kl"), ("qwen 3", "kl")],
)
def test_attention_moves_to_the_maps_and_peft_loads_the_adapter(
    tiny, files, tmp_path, family, loss
):
    settings = {"loss": loss, "finetune_epochs": 20, "finetune_rate": 1}
    model, adapted, history = trained(tiny[family], files, **settings)
    assert history[-1].kl < 0.8 * history[0].kl
    save_adapter(tmp_path / "adapter", ModelInfo(name=str(tiny[family])), adapted, "12")
    usual = UsualLoop(str(tiny[family]))
    before = usual.ask(files["1"], QUESTIONS["question"][0])[1].sum((0, 1))
    PeftModel.from_pretrained(usual.model, tmp_path / "adapter")  # which changes it in place
    theirs = usual.ask(files["1"], QUESTIONS["question"][0])[1].sum((0, 1))
    ours = answered(load_pretrained_model(tmp_path / "adapter"), QUESTIONS[:1], files)["a"][1]
    np.testing.assert_allclose(ours.weights, theirs / theirs.sum(), rtol=5e-3, atol=1e-5)
    assert (theirs / theirs.sum() - before / before.sum()).abs().sum() > 0.1
    flip_a_byte(tmp_path / "adapter/adapter_model.safetensors")
    with pytest.raises(InputError, match="checksum"):
        load_pretrained_model(tmp_path / "adapter")
    assert model.learns


def test_a_target_follows_the_models_own_crop_and_tiles(tiny):
    image, gaze = InputImage("", Image.new("RGB", (600, 300))), np.zeros((56, 56), np.float32)
    cropped, tiled = (
        load_pretrained_model(tiny[name]).encode_image(image).boxes for name in ("llava", "smolvlm")
    )
    gaze[1, 1] = 1  # which LLaVA's crop, the middle half, leaves out
    assert not pooled_on(gaze, cropped).any()
    # Of 3 x 2 tiles and a thumbnail, each of 16 tokens. A thumbnail's token is six times as large.
    assert np.flatnonzero(target := pooled_on(gaze, tiled)).tolist() == [0, 96]
    assert target[0] == pytest.approx(6 / 7)
    gaze[54, 15] = 1  # in the crop's bottom left patch, of 6 x 6
    assert np.flatnonzero(pooled_on(gaze, cropped)).tolist() == [30]


def test_without_answers_the_model_keeps_its_own(tiny, files):
    own = answered(load_pretrained_model(tiny["blip"], max_tokens=16), QUESTIONS, files)
    model = trained(tiny["blip"], files, QUESTIONS.assign(answers=[[]] * 4), weight=0)[0]
    assert [one[0] for one in answered(model, QUESTIONS, files).values()] == [
        one[0] for one in own.values()
    ]


def test_a_killed_run_resumes_to_the_same_adapter(tiny, files, tmp_path, monkeypatch):
    settings = {"lora_batch_size": 2, "checkpoints": CheckpointFolder(tmp_path, 0)}
    whole = lora_weights(trained(tiny["blip"], files, lora_batch_size=2)[1])
    save = trainer.save_state
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patched.setattr(trainer, "save_state", lambda *given: (save(*given), 1 / 0))
        trained(tiny["blip"], files, **settings)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.pt")) < 20 * whole.numel() + 50_000
    assert torch.equal(lora_weights(trained(tiny["blip"], files, **settings)[1]), whole)


def test_what_cannot_be_supervised_is_refused(tiny, files, tmp_path):
    with pytest.raises(InputError, match="cannot be supervised"):
        trained(save_tiny_pix2struct(tmp_path), files)
    with pytest.raises(InputError, match=r"supervision\.layers: the model has 2"):
        trained(tiny["blip"], files, layers=3)


def test_a_study_supervises_with_no_scored_gaze_and_effect_reads_it(study, tiny):
    shutil.copytree(tiny["blip"], study / "blip")
    usual = "model.name=./blip extract.source=raw extract.answer=gaze extract.max_tokens=2"
    usual += " supervision.finetune_epochs=1 probe.faithfulness=true"

    def run(name, *settings, **options):
        run_stages(*usual.split(), *settings, **options)
        shutil.copytree("reports", name)
        return read_attention(study / "data/attention.parquet")[0][0].weights

    plain = run("none")
    run("other", "supervision.mode=finetune", "supervision.target=other_question")
    assert not np.allclose(run("human", "supervision.mode=finetune"), plain, atol=1e-4)
    metrics = json.loads((study / "reports/metrics.json").read_text())
    assert metrics["supervision"]["mode"] == "finetune"
    text = hvna("effect", "none", "human", "other").output
    for words in ("question gain", "faithfulness", "accuracy", "the other_question control"):
        assert words in text

    adapter = (study / "data/model/adapter_model.safetensors").read_bytes()
    scored = pd.read_parquet("data/split/scored.parquet")["question_id"]
    path = study / "data/raw/demo/gaze/fixations.csv"
    gaze = pd.read_csv(path, dtype={"question_id": str, "x": float})
    gaze.loc[gaze["question_id"].isin(scored), "x"] *= 0.9
    gaze.to_csv(path, index=False)
    stages = ["split", "targets", "encode", "adapt", "finetune"]
    run_stages(*usual.split(), "supervision.mode=finetune", only=stages)
    assert (study / "data/model/adapter_model.safetensors").read_bytes() == adapter
