"""LXMERT and Pix2Struct, whose tokens are no fixed part of an image: tiny random weights."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from transformers.models.pix2struct import image_processing_pil_pix2struct as drawing

from hvna.data.features.store import ImageFeatures, open_stores, write_shards
from hvna.io import InputError
from hvna.methods.catalogue import methods_of
from hvna.models.base import InputImage, Sample
from tests.helpers import answered, load_pretrained_model
from tests.tiny_models import save_tiny_lxmert, save_tiny_pix2struct

TEXTS = ["what is the red circle?", "how many circles", "there"]
QUESTIONS = pd.DataFrame({"question_id": list("abc"), "image_id": "1", "question": TEXTS})
FEATURES = np.random.default_rng(0).normal(size=(7, 8)).astype(np.float16).astype(np.float32)
BOXES = np.sort(np.random.default_rng(0).random((7, 2, 2)), 1).reshape(7, 4)


def with_regions(model, folder, features=FEATURES):
    write_shards(folder / "region", [ImageFeatures("1", "", features, BOXES)], "test")
    model.stores = open_stores(folder, ["region"])
    return model


@pytest.fixture(scope="module")
def lxmert(tmp_path_factory):
    folder = save_tiny_lxmert(tmp_path_factory.mktemp("model"))
    return with_regions(load_pretrained_model(folder), folder), folder


@pytest.fixture(scope="module")
def pix2struct(tmp_path_factory):
    folder = save_tiny_pix2struct(tmp_path_factory.mktemp("model"))
    pixels = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    Image.fromarray(pixels).save(folder / "1.png")
    return load_pretrained_model(folder, max_tokens=3), folder


@pytest.fixture
def own_font(pix2struct, monkeypatch):
    """In place of the one that transformers would download."""
    font, draw = str(pix2struct[1] / "Arial.TTF"), drawing.render_text
    monkeypatch.setattr(drawing, "render_text", lambda text, **_: draw(text, font_path=font))


def test_lxmert_equals_transformers(lxmert):
    model, folder = lxmert
    network = transformers.LxmertForQuestionAnswering.from_pretrained(folder)
    regions = {"visual_feats": torch.tensor(FEATURES), "visual_pos": torch.tensor(BOXES).float()}
    found = answered(model, QUESTIONS, source="raw").values()
    for text, (answer, ours) in zip(TEXTS, found, strict=True):
        words = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
        batch = {name: part[None] for name, part in regions.items()}
        output = network(**words, **batch, output_attentions=True)
        theirs = torch.cat(output.cross_encoder_attentions)[:, :, 1:-1].sum((0, 1, 2)).detach()
        assert answer == str(output.question_answering_score.argmax().item())
        np.testing.assert_allclose(ours.weights, theirs / theirs.sum(), atol=1e-5)
        np.testing.assert_allclose(ours.boxes, BOXES, atol=1e-6)
        assert ours.is_region.all()


def test_a_marked_region_changes_lxmerts_token_with_its_box(lxmert, tmp_path):
    marked = FEATURES + (np.arange(7) == 4)[:, None]
    other, inputs = with_regions(load_pretrained_model(lxmert[1]), tmp_path, marked), []
    for model in (lxmert[0], other):
        layer = model.network.lxmert.encoder.visn_fc
        with layer.register_forward_hook(lambda _, __, out: inputs.append(out[0])):
            boxes = answered(model, QUESTIONS[:1], source="raw")["a"][1].boxes
    np.testing.assert_allclose(boxes[(inputs[0] != inputs[1]).any(1)], BOXES[4:5], atol=1e-6)


def test_lxmert_refuses_other_features(lxmert, tmp_path):
    model = with_regions(load_pretrained_model(lxmert[1]), tmp_path, FEATURES[:, :6])
    with pytest.raises(InputError, match=r"reads 8 values a region.* have 6"):
        answered(model, QUESTIONS)


def test_pix2struct_equals_transformers(pix2struct, own_font):
    model, folder = pix2struct
    network = transformers.Pix2StructForConditionalGeneration.from_pretrained(
        folder, attn_implementation="eager"
    )
    processor = transformers.AutoProcessor.from_pretrained(folder)
    found = answered(model, QUESTIONS, {"1": folder / "1.png"}, source="raw").values()
    for text, (answer, ours) in zip(TEXTS, found, strict=True):
        image = Image.open(folder / "1.png")
        inputs = processor(image, text, max_patches=400, return_tensors="pt")
        said = network.generate(**inputs, max_new_tokens=3)
        assert answer == processor.decode(said[0, 1:], skip_special_tokens=True)
        output = network(**inputs, decoder_input_ids=said[:, :-1], output_attentions=True)
        theirs = torch.cat(output.cross_attentions).sum((0, 1, 2)).detach()
        theirs = theirs[inputs["attention_mask"][0] > 0][-len(ours.weights) :]
        np.testing.assert_allclose(ours.weights, theirs / theirs.sum(), atol=1e-5)


@pytest.mark.parametrize("size", [(900, 500), (300, 700)])
def test_pix2struct_tells_the_image_from_the_question_drawn_on_it(pix2struct, own_font, size):
    model = pix2struct[0]

    def patches(image, question):
        """Of one scale, which the processor's own standardising would hide."""
        found = model.processor.image_processor(image, question, do_normalize=False)[
            "flattened_patches"
        ]
        return (found := np.asarray(found[0]))[found[:, 0] > 0]

    plain, question = Image.new("RGB", size, "grey"), "what is 1111 the red circle"
    before = patches(plain, question)
    sample = Sample(model.encode_image(InputImage("", plain)), question)
    boxes, word_of_token = model.place_patches(sample, tuple(before[-1, :2].astype(int)))
    header = len(word_of_token)
    for place in np.random.default_rng(0).choice(len(boxes), 8):
        x, y = (boxes[place].reshape(2, 2).mean(0) * size).astype(int)
        marked = plain.copy()
        marked.paste("white", (x - 2, y - 2, x + 2, y + 2))
        changed = np.abs(patches(marked, question) - before).max(1) > 1e-3
        assert np.flatnonzero(changed).tolist() == [header + place]
    changed = np.abs(patches(plain, question.replace("1", "8")) - before).max(1) > 1e-3
    of_word = [at for at, word in enumerate(word_of_token) if word == 2]
    assert of_word
    assert changed[of_word].all()
    assert changed.sum() <= 4 * len(of_word) + 4


@pytest.mark.parametrize(("family", "count"), [("lxmert", 10), ("pix2struct", 7)])
def test_no_method_changes_an_answer_or_depends_on_the_batch(request, family, count):
    model, folder = request.getfixturevalue(family)
    files, seen = {"1": folder / "1.png"}, []
    plain = answered(model, QUESTIONS[1:2], files, source="raw")["b"][0]
    for source in methods_of(model.capabilities):
        together, alone = (
            answered(model, asked, files, source=source)["b"]
            for asked in (QUESTIONS[:2], QUESTIONS[1:2])
        )
        assert together[0] == alone[0] == plain
        np.testing.assert_allclose(together[1].weights, alone[1].weights, atol=1e-4)
        seen.append(alone[1].weights.sum())
    assert seen == pytest.approx([1] * count)
