import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import exports, miniatures
from tests.helpers import ROOT, hvna
from tests.tiny_models import save_tiny_blip

STUDIES = {
    "vqa2-mhug": miniatures.vqa2_mhug,
    "vqa1-hat": miniatures.vqa1_hat,
    "gqa-air": miniatures.gqa_air,
}


@pytest.fixture
def raw(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "studies", tmp_path / "studies")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data/raw"


@pytest.mark.parametrize("study", STUDIES)
def test_an_empty_study_says_where_each_part_is_published_and_a_whole_one_is_ready(raw, study):
    empty = hvna("check", "-S", f"study={study}")
    assert empty.exit_code == 1
    assert empty.output.count("PROBLEM") == empty.output.count("Published at: http") == 3
    STUDIES[study](raw / study)
    whole = hvna("check", "-S", f"study={study}")
    assert whole.exit_code == 0, whole.output
    assert f"{3 + (study == 'vqa1-hat')} will be scored" in whole.output
    assert ("1 evaluated images, with 1 questions, are also trained on" in whole.output) == (
        study == "gqa-air"
    )


def test_what_does_not_join_is_named(raw):
    miniatures.vqa2_mhug(raw / "vqa2-mhug")
    (raw / "vqa2-mhug/features/R-50/val2014/73.pth").unlink()
    result = hvna("check", "-S", "study=vqa2-mhug", "-S", "model.feature=both")
    assert "all 5 images that the questions ask about" in result.output
    assert "1 of the 5 images that the questions ask about are missing: 73" in result.output
    assert "Left out, questions without gaze: 1" in result.output
    result = hvna("check", "-S", "study=vqa2-mhug", "-S", f"model.name={raw}")
    assert "could not be loaded" in result.output
    assert "2 of the 2 images" in result.output
    result = hvna("check", "-S", "study=vqa2-mhug", "-S", "studies/vqa2-mhug.yaml:gaze.format=hat")
    assert "ids of VQA v1" in result.output


def test_files_that_would_fail_in_a_late_stage(raw):
    miniatures.gqa_air(raw / "gqa-air")
    files = [f"-Scheckpoint.{key}=params.yaml" for key in ("path", "vocabulary", "answers")]
    for options, message in (
        (files, "params.yaml is cut off"),
        (["-Smodel.glove=params.yaml"], "Give GloVe's"),
        (["-Sstudies/gqa-air.yaml:questions.train=trian"], "no questions in the split 'trian'"),
    ):
        assert message in hvna("check", "-Sstudy=gqa-air", *options).output


def test_taskvis(raw, reference):
    raw.mkdir(parents=True)
    (raw / "custom").symlink_to(reference / "data/taskvis")
    result = hvna("check", "-S", "study=custom", "-S", f"model.name={save_tiny_blip(raw / 'blip')}")
    assert "57,335 fixations of 47 viewers. No durations are used" in result.output
    assert result.exit_code == 0


@pytest.fixture
def custom(raw):
    """The command that checks a study of a Tobii export, a workbook of questions and a model."""
    for name in ("questions", "images"):
        (raw / "custom" / name).mkdir(parents=True)
    exports.pro_lab(raw / "custom/gaze")
    for name in exports.QUESTIONS["image_id"]:
        Image.new("RGB", exports.SIZE, "white").save(raw / f"custom/images/{name}.png")
    table = exports.QUESTIONS.rename(columns={"image_id": "image"}).assign(question="Where?")
    table.to_excel(raw / "custom/questions/q.xlsx")
    return ["check", "-Sstudy=custom", f"-Smodel.name={save_tiny_blip(raw / 'blip')}"]


def test_the_gaze_is_drawn_even_where_its_frame_is_refused(custom):
    result = hvna(*custom, "-Sstudies/custom.yaml:gaze.blur=1")
    assert (result.exit_code, "far from one degree" in result.output) == (1, True)
    pixels = np.asarray(Image.open("reports/gaze_check.png").convert("RGB"), int)
    assert (pixels[..., 0] - pixels[..., 2] > 100).sum() > 16 * 20  # the fixations' orange
    Path("reports/gaze_check.png").write_text("mine")
    assert hvna(*custom).exit_code == 0
    assert Path("reports/gaze_check.png").read_text() == "mine"


def test_a_model_that_will_not_load_is_not_ready(custom, raw):
    for path in raw.glob("blip/*processor_config.json"):
        path.unlink()
    result = hvna(*custom)
    assert (result.exit_code, "has no preprocessor_config.json" in result.output) == (1, True)


def test_training_images_that_the_vgg_file_leaves_out_are_counted(raw):
    miniatures.vqa1_hat(study := raw / "vqa1-hat")
    lists = {"train": ("train2014", [9, 30, 34]), "test": ("val2014", [42, 73])}
    miniatures.vgg(study / "features", lists)
    result = hvna("check", "-Sstudy=vqa1-hat")
    assert (result.exit_code, "questions without features: 2" in result.output) == (0, True)
    miniatures.vgg(study / "features", lists | {"train": ("train2014", [9])})
    assert (
        "images that the questions ask about are missing"
        in hvna("check", "-Sstudy=vqa1-hat").output
    )
