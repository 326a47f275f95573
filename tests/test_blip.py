import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import BlipForQuestionAnswering, BlipProcessor

from hvna.attention import cell_boxes
from hvna.core.errors import InputError
from hvna.datasets.images import find_image_files
from hvna.datasets.readers import read_loose_questions
from hvna.hub import Pretrained
from hvna.models.names import PRETRAINED
from hvna.models.pretrained.blip import Blip
from tests.tiny_models import save_tiny_blip


def identify(name):
    return Pretrained.find("model.name", name, PRETRAINED)


@pytest.fixture
def blip(tmp_path):
    return str(save_tiny_blip(tmp_path / "blip"))


def check_against_the_usual_loop(name, questions, files):
    """One question at a time through the model's own `generate`, with its attention hooked."""
    ours = {
        row.question_id: (answer, row)
        for answer, row in Blip(identify(name), files).answer(questions)
    }
    model, processor = (
        BlipForQuestionAnswering.from_pretrained(name),
        BlipProcessor.from_pretrained(name),
    )
    seen = []
    for layer in model.text_encoder.encoder.layer:
        layer.crossattention.self.register_forward_hook(lambda _, __, out: seen.append(out[1][0]))
    for question in questions.itertuples():
        seen.clear()
        inputs = processor(
            Image.open(files[question.image_id]), question.question, return_tensors="pt"
        )
        generated = model.generate(**inputs, max_new_tokens=20)
        answer, attention = ours[question.question_id]
        assert answer == processor.decode(generated[0], skip_special_tokens=True)
        weights = torch.stack(seen)[:, :, 1:-1, 1:].sum((0, 1, 2))
        np.testing.assert_allclose(attention.weights, weights / weights.sum(), rtol=2e-3, atol=1e-7)
        assert len(attention.word_weights) == len(question.question.split())
        assert attention.word_weights.sum() == pytest.approx(1, abs=1e-5)
    return ours


def test_a_padded_batch_equals_the_usual_loop(blip, demo):
    texts = ["How many circles are there?", "What?", "What is the red circle?"]
    questions = pd.DataFrame({"question_id": list("abc"), "image_id": "100000", "question": texts})
    ours = check_against_the_usual_loop(blip, questions, {"100000": demo / "images/100000.png"})
    assert not np.allclose(ours["a"][1].weights, ours["b"][1].weights)


@pytest.mark.parametrize("size", [(200, 80), (60, 160)])
def test_a_marker_lands_in_the_token_whose_box_holds_it(blip, size):
    model, processor = (
        BlipForQuestionAnswering.from_pretrained(blip),
        BlipProcessor.from_pretrained(blip),
    )
    plain = Image.new("RGB", size)
    marked = plain.copy()
    x, y = int(size[0] * 0.875), int(size[1] * 0.375)
    marked.paste("white", (x - 2, y - 2, x + 2, y + 2))
    pixels = processor.image_processor([plain, marked], return_tensors="pt").pixel_values
    before, after = model.vision_model.embeddings(pixels)[:, 1:]
    changed = (before - after).abs().amax(1) > 1e-4
    assert cell_boxes(4, 4)[changed].tolist() == [[0.75, 0.25, 1, 0.5]]


def test_missing_weights_are_not_filled_with_noise(blip):
    weights = load_file(f"{blip}/model.safetensors")
    del weights["text_encoder.encoder.layer.0.crossattention.self.key.weight"]
    save_file(weights, f"{blip}/model.safetensors")
    with pytest.raises(InputError, match="has no weights for text_encoder"):
        Blip(identify(blip), {})


def test_other_families_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        identify(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["GPT2LMHeadModel"]}))
    with pytest.raises(InputError, match=r"GPT2LMHeadModel.*BlipForQuestionAnswering"):
        identify(str(tmp_path))


@pytest.mark.weights
def test_the_published_model_equals_the_usual_loop(reference):
    study = reference / "data/air-d"
    questions = read_loose_questions(study / "questions/val_balanced_questions.json")
    files = find_image_files(study / "images", questions["image_id"])
    assert len(check_against_the_usual_loop("Salesforce/blip-vqa-base", questions, files)) == 7
