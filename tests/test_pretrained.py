"""Every pretrained family: the real classes and image processors, with tiny random weights."""

import json
import shutil
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import LlavaConfig, Qwen2VLImageProcessorPil

from benchmarks.usual_loop import UsualLoop
from hvna.analysis.probes import removal_drops
from hvna.data.images import find_image_files, load_rgb
from hvna.data.question_formats import read_loose_questions
from hvna.io import InputError, estimating
from hvna.methods.extraction import questions_to_answer
from hvna.models.base import Capabilities, InputImage
from hvna.models.batches import generate_answers
from hvna.models.blip import Blip
from hvna.models.choice import choose_existing
from hvna.models.encodings import store_encodings
from hvna.models.families import usual_dtype
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings
from tests.helpers import answered, extracted, hvna, load_pretrained_model
from tests.tiny_models import TINY

TEXTS = ["How many circles are there?", "What?", "What is  the red circle?", "Is there a t-shirt?"]
QUESTIONS = pd.DataFrame({"question_id": list("abcd"), "image_id": list("1112"), "question": TEXTS})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {name: str(save(tmp_path_factory.mktemp("model"))) for name, save in TINY.items()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for name, shape in (("1", (90, 150, 3)), ("2", (131, 77, 3))):
        Image.fromarray(rng.integers(0, 256, shape, np.uint8)).save(folder / f"{name}.png")
    return {name: folder / f"{name}.png" for name in "12"}


load = cache(load_pretrained_model)


def ask(name, files, questions=QUESTIONS, **settings):
    generation = {key: settings[key] for key in settings.keys() & {"max_tokens"}}
    return answered(load(name, **generation), questions, files, **settings)


def cleaned(answer):
    return answer.strip().removesuffix(".").lower()


@pytest.mark.parametrize("family", [name for name in TINY if name != "padded llava"])
def test_answers_and_attention_equal_the_usual_loops(tiny, files, family):
    usual = UsualLoop(tiny[family])
    mean = ask(tiny[family], files, source="raw")
    head = ask(tiny[family], files, source="raw", layer=1, head=2)
    for question_id, image_id, text in QUESTIONS.itertuples(index=False):
        answer, maps = usual.ask(files[image_id], text)
        assert cleaned(mean[question_id][0]) == cleaned(answer)
        for (_, ours), theirs in (
            (mean[question_id], maps.sum((0, 1))),
            (head[question_id], maps[0, 1]),
        ):
            np.testing.assert_allclose(ours.weights, theirs / theirs.sum(), rtol=2e-3, atol=1e-6)
    assert not np.allclose(mean["a"][1].weights, mean["b"][1].weights)
    assert family == "blip" or len({len(answer) for answer, _ in mean.values()}) > 1


@pytest.mark.parametrize(
    ("family", "source"), list(product(["blip", "smolvlm", "qwen"], ["gradient", "contrast"]))
)
def test_a_batch_of_one_equals_a_padded_batch(tiny, files, family, source):
    for question_id, (answer, together) in ask(
        tiny[family], files, QUESTIONS[:3], source=source
    ).items():
        one = QUESTIONS[QUESTIONS["question_id"] == question_id]
        answer_alone, alone = ask(tiny[family], files, one, source=source)[question_id]
        assert answer == answer_alone
        np.testing.assert_allclose(together.weights, alone.weights, rtol=2e-3, atol=1e-5)
        np.testing.assert_allclose(together.word_weights, alone.word_weights, atol=1e-4)


def test_gradient_and_word_weights_equal_those_of_the_whole_eager_model(tiny, files):
    usual, text = UsualLoop(tiny["llava"]), TEXTS[2]
    inputs = usual.inputs(load_rgb(files["1"]), text)
    prompt = inputs["input_ids"].shape[1]
    whole = usual.model.generate(**inputs, max_new_tokens=3, eos_token_id=None, min_new_tokens=0)
    ended = np.isin(whole[0, prompt:], usual.model.generation_config.eos_token_id).cumsum() > 0
    whole = whole[:, : prompt + max(1, (~ended).sum())]
    output = usual.model(whole[:, :-1], pixel_values=inputs["pixel_values"], output_attentions=True)
    evidence = output.logits[0, prompt - 1 :].gather(1, whole[0, prompt:, None]).sum()
    gradients = torch.autograd.grad(evidence, output.attentions)
    weighted = (torch.cat(output.attentions) * torch.cat(gradients)).clamp(min=0).detach()
    keys = weighted[:, :, prompt - 1 :].sum((0, 1, 2))
    image = (whole[0] == 256).nonzero()[:, 0]
    letters = keys[image[-1] + 2 :]  # after the line break; a token is a byte
    words = torch.stack(
        [letters[a:b].sum() for a, b in ((0, 4), (5, 7), (9, 12), (13, 16), (17, 24))]
    )
    _, ours = ask(tiny["llava"], files, source="gradient", max_tokens=3)["c"]
    np.testing.assert_allclose(ours.weights, keys[image] / keys[image].sum(), atol=1e-5)
    np.testing.assert_allclose(ours.word_weights, words / words.sum(), atol=1e-5)


def test_contrast_is_the_question_over_the_neutral_prompt(tiny, files):
    raw = ask(tiny["llava"], files, source="raw")
    contrast = ask(tiny["llava"], files, source="contrast", neutral=TEXTS[1])
    ratio = raw["a"][1].weights / (raw["b"][1].weights + 1e-3 / 36)
    np.testing.assert_allclose(contrast["a"][1].weights, ratio / ratio.sum(), rtol=1e-3)


def token_inputs(model, image):
    """[T, n]: what each image token is made from, by the model's own layers, before any mixing."""
    if isinstance(model, Blip):
        pixels = model.processor(images=image, return_tensors="pt").pixel_values
        return model.network.vision_model.embeddings(pixels)[0, 1:]
    for name, layer in model.network.named_modules():
        if "vis" in name and name.endswith(("out_proj", "attn.proj", "projection_layer")):
            layer.weight.data.zero_()  # no attention, no mixing
    prefix = model.encode_image(InputImage("", image)).state
    return prefix.embedded[0, prefix.image_tokens]


@pytest.mark.parametrize("size", [(900, 500), (400, 1000), (613, 587), (1001, 333)])
@pytest.mark.parametrize("family", TINY)
def test_a_marker_changes_exactly_the_tokens_whose_boxes_hold_it(tiny, family, size):
    model, plain = load_pretrained_model(tiny[family]), Image.new("RGB", size, (40, 40, 40))
    before = token_inputs(model, plain)
    boxes = model.encode_image(InputImage("", plain)).boxes * np.tile(size, 2)
    # Bicubic resampling reaches 2 of the model's pixels; SmolVLM's chain of Lanczos ones, 8.
    of_a_token = {"blip": 2 / 8, "smolvlm": 8 / 30, "llava": 2 / 14}.get(family.split()[-1], 2 / 28)
    sides = boxes[:, 2:] - boxes[:, :2]
    if family == "padded llava":  # whose tokens are cut off at the image's edge
        sides = sides.max(0)
    reach = np.tile(sides * of_a_token, 2)
    reach *= [-1, -1, 1, 1]
    exact = 0
    for x, y in np.random.default_rng(0).uniform(0.02, 0.98, (12, 2)) * size:
        marked, marker = plain.copy(), np.int64([x - 6, y - 6, x + 6, y + 6])
        marked.paste("white", tuple(marker))
        changed = ((token_inputs(model, marked) - before).abs().amax(1) > 1e-4).numpy()
        holds = ((boxes[:, :2] <= (x, y)) & (boxes[:, 2:] > (x, y))).all(1)
        near = (((boxes + reach)[:, :2] < marker[2:]) & ((boxes + reach)[:, 2:] > marker[:2])).all(
            1
        )
        assert changed[holds].all()
        assert not changed[~near].any()
        exact += (changed == holds).all()
    assert exact


def test_tokens_that_hold_only_padding_are_dropped(tiny, files):
    _, attention = ask(tiny["padded llava"], files)["a"]
    assert len(attention.boxes) == 4 * 6
    assert (attention.boxes.min(), attention.boxes.max()) == (0, 1)
    assert attention.weights.sum() == pytest.approx(1)


def watch(monkeypatch, model, name):
    calls, method = [], getattr(model, name)
    monkeypatch.setattr(model, name, lambda *a, **k: calls.append(a) or method(*a, **k))
    return calls


def test_each_image_is_encoded_once_and_a_killed_run_resumes(tiny, files, tmp_path, monkeypatch):
    model = load(tiny["smolvlm"])
    whole = extracted(model, QUESTIONS, "acd", tmp_path / "whole", files)
    encoded = watch(monkeypatch, model, "encode_image")
    with pytest.raises(InputError, match=r"absent\.png"):
        extracted(model, QUESTIONS, "acd", tmp_path, files | {"2": tmp_path / "absent.png"})
    resumed = extracted(model, QUESTIONS, "acd", tmp_path, files)
    assert [image.image_id for (image,) in encoded] == ["1", "2", "2"]
    assert resumed.answers == whole.answers
    np.testing.assert_equal(list(map(vars, resumed.attention)), list(map(vars, whole.attention)))


@pytest.mark.parametrize("family", ["blip", "smolvlm"])
def test_an_image_without_gaze_is_only_answered(tiny, files, tmp_path, monkeypatch, family):
    model = load(tiny[family])
    whole = extracted(model, QUESTIONS, "abcd", tmp_path, files, source="gradient")
    passes = watch(monkeypatch, model, "forward")
    part = extracted(model, QUESTIONS, "d", tmp_path, files, source="gradient")
    assert [[sample.question_id for sample in batch] for (batch,) in passes] == [["d"]]
    assert part.answers == whole.answers
    np.testing.assert_allclose(part.attention[0].weights, whole.attention[3].weights, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "dtype"), [*product(TINY, ["float32"]), ("blip", "bfloat16"), ("qwen", "bfloat16")]
)
def test_stored_encodings_give_the_same_attention_with_no_image(
    tiny, files, tmp_path, family, dtype
):
    model = load_pretrained_model(tiny[family], dtype=dtype)
    expected = answered(model, QUESTIONS, files, source="gradient")
    store_encodings(model.run_vision_encoder, files, tmp_path)
    model.encodings = tmp_path
    for question_id, (answer, row) in answered(model, QUESTIONS, source="gradient").items():
        assert answer == expected[question_id][0]
        np.testing.assert_equal(vars(row), vars(expected[question_id][1]))


def test_images_past_the_limit_are_encoded_when_asked_about(tiny, files, tmp_path, monkeypatch):
    model = load_pretrained_model(tiny["blip"])
    monkeypatch.setattr("hvna.models.encodings.MAX_BYTES", 1)
    store_encodings(model.run_vision_encoder, files, tmp_path)
    model.encodings, encoded = tmp_path, watch(monkeypatch, model, "run_vision_encoder")
    assert len(answered(model, QUESTIONS, files)) == 4
    assert [image.image_id for (image,) in encoded] == ["2"]


@pytest.mark.parametrize(
    ("family", "max_pixels", "tokens"),
    [
        ("smolvlm", "auto", 10 * 16),
        ("smolvlm", 300**2, 5 * 16),
        ("smolvlm", 1000, 16),
        ("qwen", 12 * 28**2, 12),
        ("qwen", "auto", 30 * 41),
        ("llava", 1000, 36),
        ("internvl", "auto", 7 * 9),
        ("internvl", 84**2, 9),
    ],
)
def test_max_pixels_sets_the_resolution(tiny, tmp_path, family, max_pixels, tokens):
    folder = shutil.copytree(tiny[family], tmp_path / "model")
    if family == "qwen":  # as it is published
        Qwen2VLImageProcessorPil(
            size={"shortest_edge": 3136, "longest_edge": 12845056}
        ).save_pretrained(folder)
    choice, settings = choose_existing(str(folder), ""), GenerationSettings(max_pixels=max_pixels)
    model, info = load_chosen(choice, settings)
    boxes = model.encode_image(InputImage("", Image.new("RGB", (4032, 3024)))).boxes
    assert len(boxes) == tokens
    assert (info.max_pixels is None) == (family == "llava")


def test_a_model_of_billions_of_weights_is_loaded_in_bfloat16():
    sizes = {"SmolVLM-256M": (30, 576), "Qwen2.5-VL-3B": (36, 2048), "LLaVA-1.5-7B": (32, 4096)}
    texts = ({"num_hidden_layers": layers, "hidden_size": size} for layers, size in sizes.values())
    found = [
        usual_dtype(LlavaConfig(text_config=text | {"num_attention_heads": 8})) for text in texts
    ]
    assert found == ["float32", "bfloat16", "bfloat16"]


@pytest.mark.parametrize(
    ("is_fast", "which", "others", "with_gaze", "expected"),
    [
        (False, "auto", 500, 10, 510),
        (False, "auto", 2000, 10, 10),
        (False, "all", 2000, 10, 1010),
        (False, "auto", 2000, 0, 1000),
        (True, "auto", 2000, 10, 2010),
        (True, "gaze", 2000, 10, 10),
    ],
)
def test_a_slow_model_answers_many_questions_only_for_accuracy(
    is_fast, which, others, with_gaze, expected
):
    ids = list(map(str, range(with_gaze + others)))
    questions = pd.DataFrame({"question_id": ids, "answers": [["a"] * (int(n) % 2) for n in ids]})
    model = Capabilities(is_fast=is_fast)
    assert len(questions_to_answer(model, questions, ids[:with_gaze], which)) == expected


def test_a_long_loop_says_once_how_long_it_will_take(monkeypatch, capsys):
    monkeypatch.setattr("time.monotonic", iter(range(0, 9000, 10)).__next__)
    assert list(estimating(range(121), "Answering")) == list(range(121))
    assert capsys.readouterr().out == "Answering will take about 40 more minutes.\n"


def eager_probability(usual, file, question, answer, kept):
    """transformers' own forward pass over the whole prompt, with an attention mask."""
    inputs, said = dict(usual.inputs(load_rgb(file), question)), torch.tensor([answer.token_ids])
    if usual.kind == "blip":
        patches = usual.model.vision_model(inputs["pixel_values"])[0][:, [True, *kept.tolist()]]
        asked = usual.model.text_encoder(inputs["input_ids"], encoder_hidden_states=patches)[0]
        ids = torch.cat([torch.tensor([[usual.model.decoder_start_token_id]]), said], 1)
        logits = usual.model.text_decoder(ids, encoder_hidden_states=asked).logits
    else:
        ids = inputs["input_ids"] = torch.cat([inputs["input_ids"], said], 1)
        is_image, positions = ids == usual.model.config.image_token_id, torch.arange(ids.shape[1])
        inputs["position_ids"] = positions[None]
        if "image_grid_thw" in inputs:
            inputs["mm_token_type_ids"] = is_image.int()
            grid = inputs["image_grid_thw"]
            inputs["position_ids"] = usual.model.model.get_rope_index(ids, is_image.int(), grid)[0]
        inputs["attention_mask"] = torch.ones_like(ids).masked_scatter(
            is_image, torch.tensor(kept).long()
        )
        logits = usual.model(**inputs).logits
    return logits[0, -said.shape[1] - 1 : -1].log_softmax(1).gather(1, said.T).sum().exp().item()


@pytest.mark.parametrize("family", ["blip", "smolvlm", "llava", "qwen", "qwen 3", "internvl"])
def test_faithfulness_equals_the_eager_model_with_those_tokens_masked(tiny, files, family):
    model, usual = load(tiny[family], max_tokens=2), UsualLoop(tiny[family])
    attention = [row for _, row in answered(model, QUESTIONS, files, source="raw").values()]
    human = np.random.default_rng(0).random((4, 28, 28), np.float32)
    drops = removal_drops(model, QUESTIONS, files, attention, human, 0.25)
    answers = list(generate_answers(model, QUESTIONS, files))
    for row, (_, image_id, text) in enumerate(QUESTIONS.itertuples(index=False)):
        weights = attention[row].weights
        kept = weights < np.sort(weights)[-round(len(weights) / 4)]
        before, after = (
            eager_probability(usual, files[image_id], text, answers[row], mask)
            for mask in (np.ones_like(kept), kept)
        )
        assert drops["model"][row] == pytest.approx(before - after, abs=1e-3 * before)
        assert abs(before - after) > 2e-3 * before


def altered(folder, tmp_path, change):
    folder = shutil.copytree(folder, tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    change(
        weights,
        next(
            name for name in weights if "layers.1.self_attn.k_proj" in name and "vision" not in name
        ),
    )
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("with_gaze", ["a", ""])
@pytest.mark.parametrize("source", ["raw", "gradient", "contrast"])
def test_a_non_finite_map_is_an_error(tiny, files, tmp_path, source, with_gaze):
    folder = altered(tiny["llava"], tmp_path, lambda weights, name: weights[name].fill_(torch.inf))
    with pytest.raises(InputError, match="question a is not finite"):
        extracted(load(folder), QUESTIONS, with_gaze, tmp_path, files, source=source)


def test_missing_weights_are_not_filled_with_noise(tiny, tmp_path):
    with pytest.raises(InputError, match=r"has no weights for .*k_proj"):
        load(altered(tiny["llava"], tmp_path, dict.pop))


def test_a_question_cannot_smuggle_in_a_control_token(tiny, files):
    with pytest.raises(InputError, match="holds <image>"):
        ask(tiny["llava"], files, QUESTIONS.assign(question="Is <image> a tag?"))


def test_other_families_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="could not be loaded"):
        load(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["GPT2LMHeadModel"]}))
    with pytest.raises(InputError, match=r"is a GPT2LMHeadModel.*Blip.*Idefics3.*Llava.*Qwen2_5"):
        load(tmp_path)


def test_remote_code_does_not_run(tiny, files, tmp_path):
    folder = shutil.copytree(tiny["llava"], tmp_path / "model")
    (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = dict.fromkeys(
        ["AutoConfig", "AutoModelForImageTextToText"], "theirs.Model"
    )
    (folder / "config.json").write_text(json.dumps(config))
    assert len(ask(folder, files)) == 4
    assert not (tmp_path / "ran").exists()


def test_explain(tiny, files, tmp_path):
    options = files["1"], "$x_1$ の circles?", "--model", tiny["qwen"], "--out"
    result = hvna("explain", *options, tmp_path / "out.png", "--source", "raw", "--layer", 2)
    expected = ask(tiny["qwen"], files, QUESTIONS[:1].assign(question=options[1]))
    assert result.output.startswith(expected["a"][0])
    assert Image.open(tmp_path / "out.png").width == 2700
    assert "other than the image" in hvna("explain", *options, files["1"]).output


@pytest.mark.weights
@pytest.mark.parametrize(
    "name", ["Salesforce/blip-vqa-base", "HuggingFaceTB/SmolVLM-256M-Instruct"]
)
def test_published_weights_give_plain_generates_answers(reference, name):
    """SmolVLM gets one tile, and for one chart two and a thumbnail: each tile costs seconds."""
    usual, model = UsualLoop(name, "sdpa"), load_pretrained_model(name)
    air_d, charts = reference / "data/air-d", reference / "data/taskvis"
    chart_questions = read_loose_questions(charts / "questions/questions.csv")
    for study, questions, side in (
        (air_d, read_loose_questions(air_d / "questions/val_balanced_questions.json"), 512),
        (charts, chart_questions[:3], 512),
        (charts, chart_questions[9:10], 1024),
    ):
        for one in (model, usual) if "Smol" in name else ():
            one.processor.image_processor.size.longest_edge = side
        files = find_image_files(study / "images", questions["image_id"])
        ours = answered(model, questions, files)
        for row in questions.itertuples():
            answer, _ = usual.ask(files[row.image_id], row.question, attend=False)
            assert ours[row.question_id][0] == cleaned(answer)
    batch = answered(model, chart_questions[9:12], files)[row.question_id][1]
    np.testing.assert_allclose(
        batch.weights, ours[row.question_id][1].weights, rtol=5e-3, atol=1e-6
    )
