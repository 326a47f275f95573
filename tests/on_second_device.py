"""Every model, method and mode, for `tests.second_device` to run."""

from pathlib import Path

import pytest
import torch

from hvna.attention import read_attention
from hvna.data.features.from_images import compute_features, name_extractor
from hvna.data.features.settings import FeatureSettings
from hvna.data.images import find_image_files
from hvna.data.questions import load_questions
from hvna.methods.catalogue import methods_of
from hvna.models import packed
from hvna.models.batches import generate_answers
from hvna.models.loading import open_model
from hvna.models.settings import GenerationSettings
from hvna.pipeline.paths import ATTENTION, ENCODINGS, FEATURES, MODEL, SCORED
from tests import tiny_models
from tests.helpers import answered, load_pretrained_model, prepare_study, run_stages
from tests.test_other_families import with_regions
from tests.tiny_models import TINY, save_tiny_detr, save_tiny_resnet

STAGES = "questions split gaze convert targets train encode adapt finetune extract probe"
QUICK = "studies/demo.yaml:train.max_steps=2", "probe.faithfulness=true"
FAMILIES = ("blip", "smolvlm", "llava", "qwen")
RUNS = [
    "model.name=san supervision.mode=gaze_only",
    "model.name=san supervision.mode=finetune supervision.extend=true compute.prefetch=true",
    "model.feature=both supervision.mode=multitask supervision.extend=true prior.source=predictor",
    "model.feature=region studies/demo.yaml:mcan.box_features=true",
    *(f"model.name={family} extract.max_tokens=2" for family in FAMILIES),
    *(
        f"model.name={family} extract.max_tokens=2 supervision.mode=finetune"
        for family in ("blip", "llava")
    ),
]


def run_everything(demo, operations):
    prepare_study(demo, Path())
    for name in FAMILIES:
        TINY[name](name)
    for settings in RUNS:
        before = operations()
        run_stages(*QUICK, *settings.split(), only=STAGES.split())
        model, _ = open_model(MODEL, FEATURES, ENCODINGS, GenerationSettings(max_tokens=2))
        questions = load_questions(SCORED)[:3]
        files = find_image_files(demo / "images", questions["image_id"])
        for method in methods_of(model.capabilities):
            assert len(answered(model, questions, files, source=method)) == 3
        assert len(list(generate_answers(model, questions, files))) == 3
        assert operations() > before + 100
        assert read_attention(ATTENTION)[1]["device"] == "second"
        print("Ran", settings)

    for name in ("qwen 3", "internvl", "gemma", "pix2struct", "lxmert"):
        save = TINY.get(name) or getattr(tiny_models, f"save_tiny_{name}")
        model = load_pretrained_model(save(Path(name)), max_tokens=2)
        if name == "lxmert":
            model = with_regions(model, Path(name))
        asked = questions[:1].assign(image_id="1")
        for method in methods_of(model.capabilities):
            answered(model, asked, {"1": next(iter(files.values()))}, source=method, windows=2)
        assert model.network.device.type == "second"
        print("Ran", name)

    extractors = {"backbone": save_tiny_resnet("resnet"), "detector": save_tiny_detr("detr")}
    for kind in ("grid", "region"):
        list(compute_features(name_extractor(kind, FeatureSettings(**extractors)), files))
        print("Ran", kind, "features")

    packed.to_device = lambda array, device: torch.from_numpy(array)
    with pytest.raises(RuntimeError, match="two devices"):
        run_stages(*QUICK, only=STAGES.split())
    print("Caught a planted CPU tensor")
