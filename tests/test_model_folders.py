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
from transformers import AutoConfig, AutoModelForImageTextToText

from hvna import load_model
from hvna.io import InputError
from hvna.methods.catalogue import resolve_method
from hvna.methods.settings import ExtractSettings
from hvna.models.batches import generate_answers
from hvna.models.families import FAMILIES, capabilities_of
from tests.helpers import extracted
from tests.tiny_models import save_tiny_llava, save_tiny_qwen

QUESTION = "what is the circle?"


def weights(folder, image):
    return load_model(Path(folder)).explain(image, QUESTION, "raw").attention.weights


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
        load_model("base")


def test_an_adapter_whose_layers_the_base_lacks_is_refused(here):
    parts = load_file(path := "adapter/adapter_model.safetensors")
    save_file({name.replace("q_proj", "query"): one for name, one in parts.items()}, path)
    with pytest.raises(InputError, match="does not fit its base model"):
        load_model("adapter")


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
        load_model(folder)
    assert not any(word in str(caught.value).lower() for word in ("network", "hub", "hugging"))


def test_an_answer_ends_at_the_tokenizers_end_token_or_is_counted(here):
    edit_json(Path("base/generation_config.json"), eos_token_id=319)
    asked = pd.DataFrame([{"question_id": "q", "image_id": "i", "question": QUESTION}])
    model = load_model("base", max_tokens=4).model
    assert extracted(model, asked, "q", Path("parts"), {"i": here}).cut_off == 1
    first = next(generate_answers(model, asked, {"i": here})).token_ids[0]
    end = model.processor.tokenizer.convert_ids_to_tokens(first)
    edit_json(Path("base/tokenizer_config.json"), eos_token=end)
    found = load_model("base", max_tokens=4).explain(here, QUESTION)
    assert (found.answer, found.cautions, found.map.sum() > 0) == ("", [], True)


def test_a_processor_that_was_saved_before_it_had_to_know_the_patches(here):
    expected = weights("base", here)
    edit_json(Path("base/processor_config.json"), patch_size=None, num_additional_image_tokens=0)
    np.testing.assert_equal(weights("base", here), expected)


def test_qwens_processor_under_the_name_that_it_was_published_with(here):
    expected = weights(save_tiny_qwen(Path("qwen")), here)
    edit_json(
        Path("qwen/preprocessor_config.json"), image_processor_type="Qwen2_5_VLImageProcessor"
    )
    np.testing.assert_equal(weights("qwen", here), expected)


def test_a_quantised_model_gives_no_gradients(here):
    edit_json(Path("base/config.json"), quantization_config={"quant_method": "bitsandbytes"})
    capabilities = capabilities_of(FAMILIES[0], AutoConfig.from_pretrained("base"))
    with pytest.raises(InputError, match=r"quantised.*raw, contrast"):
        resolve_method(capabilities, ExtractSettings(source="gradient"))


@pytest.mark.parametrize(
    ("case", "token", "share"),
    [("lora-adapter", 25, 0.243), ("end-token", 19, 0.134), ("qwen-processor-name", 12, 0.171)],
)
def test_the_reference_cases(reference, case, token, share):
    found = weights(reference / "cases" / case / "model", reference / "cases" / case / "image.png")
    assert (found.argmax(), found.max()) == (token, pytest.approx(share, abs=0.001))
