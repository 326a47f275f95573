import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from hvna.data.images import ImageInfo, describe_images, find_image_files, load_rgb
from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings, overlap
from hvna.io import InputError

GQA = QuestionSettings(format="gqa", train="train_balanced", eval="val_balanced")
RECORD = {"imageId": "n1", "question": "Why?", "answer": "no", "isBalanced": True}


def test_real_gqa_questions(reference):
    settings = QuestionSettings(format="gqa", eval="testdev_balanced")
    questions, _ = read_questions(reference / "data/gqa", settings)
    raw = json.loads((reference / "data/gqa/testdev_balanced_questions.json").read_text())
    assert len(questions) == 1733
    assert questions["question_id"].tolist() == list(raw)
    assert questions["answers"].tolist() == [[record["answer"]] for record in raw.values()]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": {"1": RECORD}}, r"no val_balanced_questions\.json.*questions1\.2\.zip"),
        ({"val": {"1": {"question": "Why?"}}}, r"val_balanced_questions\.json .*`imageId`"),
        ({"val": {"1": RECORD | {"question": " "}}}, "question 1 has no text"),
        ({"train": {"1": RECORD}, "val": {"1": RECORD}}, "question 1 is in both"),
    ],
)
def test_bad_gqa_questions(tmp_path, files, message):
    for split, records in files.items():
        (tmp_path / f"{split}_balanced_questions.json").write_text(json.dumps(records))
    with pytest.raises(InputError, match=message):
        read_questions(tmp_path, GQA)


def test_images_are_found_by_name_and_never_guessed(tmp_path):
    for name in ("set/A.JPG", "one/b.png", "two/b.png", "one/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_image_files(tmp_path, ["a", "two/b", "C:/stimuli/one/b", "two/c", "d"])
    assert {image_id: str(path.relative_to(tmp_path)) for image_id, path in found.items()} == {
        "a": "set/A.JPG",
        "two/b": "two/b.png",
        "C:/stimuli/one/b": "one/b.png",
    }
    with pytest.raises(InputError, match="image b could be"):
        find_image_files(tmp_path, ["b"])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_rotated_photograph_is_measured_and_loaded_upright(tmp_path, suffix):
    stored = np.zeros((20, 40, 3), np.uint8)
    stored[:10, :10] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # shown turned a quarter clockwise
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    images = describe_images(tmp_path, ["a", "b", "c"], lambda _: {"a": (1, 1), "b": (3, 4)})
    assert images == {"a": ImageInfo((20, 40), f"a.{suffix}"), "b": ImageInfo((3, 4))}
    upright = np.asarray(load_rgb(tmp_path / f"a.{suffix}"))
    assert upright.shape == (40, 20, 3)
    assert upright[:8, 12:].mean() > 240


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert (np.asarray(load_rgb(tmp_path / "a.png")) == 255).all()


def test_an_image_is_one_image_however_it_is_spelt(tmp_path):
    spellings = ["x.png", "images/X.png", ".\\images\\x.PNG", "y.png", "old/y.png"]
    rows = [f"{at},{name},Why?,{'val' if at else 'train'}" for at, name in enumerate(spellings)]
    (tmp_path / "q.csv").write_text("\n".join(["question_id,image,question,split", *rows]))
    for name in ("x.png", "y.png", "old/y.png"):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / name).touch()
    settings = QuestionSettings(format="table")
    questions = read_questions(tmp_path, settings, images=tmp_path / "images")[0]
    assert questions["image_id"].tolist() == ["x", "x", "x", "y", "old/y"]
    assert overlap(["x"], questions[1:])["questions_on_training_images"] == 2
    # With features and no files, the names alone decide.
    assert read_questions(tmp_path, settings)[0]["image_id"].tolist() == list("xxxyy")
