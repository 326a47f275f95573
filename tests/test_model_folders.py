"""Models as people save them: adapters, checkpoints that lack a part, and odd settings."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from peft import LoraConfig, get_peft_model
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoModelForImageTextToText

from hvna.core.errors import InputError
from hvna.core.params import ExtractParams
from hvna.core.resume import Journal
from hvna.hub import Pretrained
from hvna.models.extract import count_cut_off, extract
from hvna.models.names import PRETRAINED
from hvna.models.pretrained.model import PretrainedModel
from tests.tiny_models import save_tiny_llava, save_tiny_qwen

QUESTION = pd.DataFrame([{"question_id": "q", "image_id": "i", "question": "what is the circle?"}])


def load(folder, image, **params):
    found = Pretrained.find("--model", str(folder), PRETRAINED)
    return PretrainedModel(found, {"i": image}, ExtractParams(**{"source": "raw"} | params))


def weights(folder, image):
    return next(load(folder, image).answer(QUESTION))[1].weights


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A base model, an adapter of it, and the two merged by hand."""
    folder = tmp_path_factory.mktemp("models")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (60, 90, 3), np.uint8)).save(
        folder / "image.png"
    )
    network = AutoModelForImageTextToText.from_pretrained(save_tiny_llava(folder / "base"))
    torch.manual_seed(0)
    targets = r".*language_model.*[qk]_proj"
    config = LoraConfig(r=2, lora_alpha=16, target_modules=targets, init_lora_weights=False)
    get_peft_model(network, config).save_pretrained(folder / "adapter")
    edit_json(folder / "adapter/adapter_config.json", base_model_name_or_path="base")
    merged = AutoModelForImageTextToText.from_pretrained(folder / "base").requires_grad_(False)
    parts = load_file(folder / "adapter/adapter_model.safetensors")
    for name in (name for name in parts if "lora_A" in name):
        layer = name.removeprefix("base_model.model.").partition(".lora_A")[0]
        merged.get_submodule(layer).weight += 8 * parts[name.replace("_A", "_B")] @ parts[name]
    merged.save_pretrained(shutil.copytree(folder / "base", folder / "merged"))
    return folder


@pytest.fixture
def here(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(saved, tmp_path / "copy"))
    return Path("image.png")


def test_an_adapter_is_applied(saved):
    adapted, merged, base = (
        weights(saved / one, saved / "image.png") for one in ("adapter", "merged", "base")
    )
    np.testing.assert_allclose(adapted, merged, atol=1e-5)
    assert np.abs(adapted - base).max() > 0.01


@pytest.mark.parametrize("place", ["base", "base/lora"])
def test_an_adapter_among_a_models_own_weights_is_refused(here, place):
    shutil.copytree("adapter", place, dirs_exist_ok=True)
    with pytest.raises(InputError, match=f"holds an adapter, in {place},"):
        load("base", here)


def test_an_adapter_whose_layers_the_base_lacks_is_refused(here):
    parts = load_file(path := "adapter/adapter_model.safetensors")
    save_file({name.replace("q_proj", "query"): one for name, one in parts.items()}, path)
    with pytest.raises(InputError, match="does not fit its base model"):
        load("adapter", here)


@pytest.mark.parametrize(
    ("folder", "removed", "message"),
    [
        ("base", "*processor_config.json", "has no preprocessor_config.json"),
        ("base", "tokenizer*", "has no tokenizer.json"),
        ("base", "*.safetensors", "model.safetensors"),
        ("base", "config.json", "config.json"),
        ("adapter", "*.safetensors", "has no adapter_model.safetensors"),
        ("./absent", "*", "is no folder"),
    ],
)
def test_a_missing_file_is_named_and_the_network_is_not_blamed(here, folder, removed, message):
    for path in Path(folder).glob(removed):
        path.unlink()
    with pytest.raises(InputError, match=message) as caught:
        load(folder, here)
    assert not any(word in str(caught.value).lower() for word in ("network", "hub", "hugging"))


def test_an_answer_ends_at_the_tokenizers_end_token_or_is_counted(here):
    edit_json(Path("base/generation_config.json"), eos_token_id=319)
    model = load("base", here, max_tokens=4)
    extract(model, QUESTION, {}, {"q"}, journal := Journal(Path("parts"), 0))
    assert count_cut_off(journal) == 1
    decoder = model._adapter
    first = []
    decoder._network.lm_head.register_forward_hook(lambda *call: first.append(call[2].argmax()))
    next(model.answer(QUESTION))
    end = decoder._prompter.tokenizer.convert_ids_to_tokens(int(first[0]))
    edit_json(Path("base/tokenizer_config.json"), eos_token=end)
    model = load("base", here, max_tokens=4, instruction=model.reading.instruction)
    assert (next(model.answer(QUESTION))[0], model.cut_off) == ("", set())


def test_qwens_processor_under_the_name_that_it_was_published_with(here):
    expected = weights(save_tiny_qwen(Path("qwen")), here)
    edit_json(
        Path("qwen/preprocessor_config.json"), image_processor_type="Qwen2_5_VLImageProcessor"
    )
    np.testing.assert_equal(weights("qwen", here), expected)


def test_a_quantised_model_gives_no_gradients(here):
    edit_json(Path("base/config.json"), quantization_config={"quant_method": "bitsandbytes"})
    with pytest.raises(InputError, match=r"quantised.*raw or contrast"):
        load("base", here, source="gradient")


@pytest.mark.parametrize(
    ("case", "token", "share"),
    [("lora-adapter", 25, 0.243), ("end-token", 19, 0.134), ("qwen-processor-name", 12, 0.171)],
)
def test_the_reference_cases(reference, case, token, share):
    found = weights(reference / "cases" / case / "model", reference / "cases" / case / "image.png")
    assert (found.argmax(), found.max()) == (token, pytest.approx(share, abs=0.001))
