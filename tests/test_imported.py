"""OpenVQA and mcan-vqa checkpoints, and GloVe."""

import numpy as np
import pandas as pd
import pytest
import torch

from hvna.data.features.store import ImageFeatures, open_stores, write_shards
from hvna.io import InputError
from hvna.models.openvqa import import_checkpoint
from hvna.models.settings import CheckpointSettings
from hvna.training.glove import read_glove
from tests.helpers import RunsCode, answered
from tests.miniatures import dump, openvqa_weights

WORDS = ["PAD", "UNK", "CLS", "is", "it", "red", "how", "many"]
ANSWERS = ["yes", "", "2"]


def numbered(names):
    return {name: index for index, name in reversed(list(enumerate(names)))}


def stores(folder, features, source="tsv"):
    images = [
        ImageFeatures(str(n), "", rows, np.zeros((len(rows), 4))) for n, rows in enumerate(features)
    ]
    write_shards(folder / "region", images, source, "float32")
    return open_stores(folder, ["region"])


@pytest.fixture
def load(tmp_path):
    torch.save(
        {"state_dict": openvqa_weights(8, 3, 6), "optimizer": {}, "lr_base": 1e-4},
        tmp_path / "epoch13.pkl",
    )
    dump(
        tmp_path / "dicts.json", [numbered(ANSWERS), dict(enumerate(ANSWERS)), numbered(WORDS), 29]
    )

    def load(vocabulary="dicts.json", answers="dicts.json", width=6, source="tsv"):
        files = {"path": "epoch13.pkl", "vocabulary": vocabulary, "answers": answers}
        params = CheckpointSettings(**{key: tmp_path / name for key, name in files.items()})
        return import_checkpoint(params, stores(tmp_path, [np.ones((2, width))], source), 14, "bce")

    return load


def test_words_and_answers_in_each_form(load, tmp_path):
    dump(tmp_path / "answer_dict.json", [numbered(ANSWERS), dict(enumerate(ANSWERS))])
    dump(tmp_path / "tokens.json", numbered(WORDS))
    dump(tmp_path / "list.json", WORDS)
    (tmp_path / "words.txt").write_text("\n".join(WORDS) + "\n")
    texts = {
        "v2_OpenEnded_mscoco_train2014": "Is it?",
        "v2_OpenEnded_mscoco_val2014": "it RED",
        "v2_OpenEnded_mscoco_test2015": "how",
        "VG": "How many?",
    }
    for name, text in texts.items():
        dump(tmp_path / f"vqa/{name}_questions.json", {"questions": [{"question": text}]})
    for name in ("dicts.json", "tokens.json", "list.json", "words.txt", "vqa"):
        vocabulary = load(name, "answer_dict.json").vocabulary
        assert (vocabulary.words, vocabulary.answers) == (WORDS, ANSWERS)

    older = {
        name.replace("adapter.frcn_linear", "img_feat_linear"): value
        for name, value in openvqa_weights(7, 3, 6).items()
    }
    torch.save({"state_dict": older}, tmp_path / "epoch13.pkl")
    assert load("vqa").vocabulary.encode("is it") == [2, 3]  # mcan-vqa has no CLS
    with pytest.raises(InputError, match=r"dicts\.json gives 8 entries.* trained with 7"):
        load()


def test_other_features_and_other_files_are_refused(load, tmp_path):
    for features in ({"width": 5}, {"source": "images: detr"}):
        with pytest.raises(InputError, match="trained on published region features of size 6"):
            load(**features)
    torch.save({"state_dict": {"fc.weight": torch.ones(1)}}, tmp_path / "epoch13.pkl")
    with pytest.raises(InputError, match="not an MCAN checkpoint"):
        load()
    torch.save({"state_dict": RunsCode(tmp_path / "ran")}, tmp_path / "epoch13.pkl")
    with pytest.raises(InputError, match="never runs"):
        load()
    assert not (tmp_path / "ran").exists()


def test_text_through_an_imported_checkpoint_gives_the_oracles_answers(reference, tmp_path):
    oracle = np.load(reference / "oracles/mcan/vqa_region.expected.npz")
    words = WORDS[:3] + [f"w{index}" for index in range(3, 40)]
    dump(tmp_path / "d.json", [numbered("abcdefghijk"), {}, numbered(words), 14])
    params = CheckpointSettings(
        path=reference / "oracles/mcan/vqa_region.pkl",
        vocabulary=tmp_path / "d.json",
        answers=tmp_path / "d.json",
        heads=4,
    )
    features = [
        rows[:count] for rows, count in zip(oracle["regions"], oracle["region_count"], strict=True)
    ]
    texts = [" ".join(words[index] for index in row if index) for row in oracle["tokens"]]
    questions = pd.DataFrame(
        {"question_id": list("01234"), "image_id": list("01234"), "question": texts}
    )
    model = import_checkpoint(params, stores(tmp_path, features), 14, "bce")
    for row, (answer, attention) in enumerate(answered(model, questions).values()):
        assert answer == "abcdefghijk"[oracle["logits"][row].argmax()]
        np.testing.assert_allclose(
            attention.weights, oracle["image_reduction"][row, : len(features[row])], atol=1e-4
        )


def test_glove(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text(
        ", 9 9\nis 1 2\nit name@example.com 7 7\nRed 8 8\nPAD 5 5\n. . . 6 6\nit -3e-1 4\n"
    )
    np.testing.assert_allclose(
        read_glove(path, WORDS[:6]), [[0, 0]] * 3 + [[1, 2], [-0.3, 4], [0, 0]]
    )
    path.write_text(", 9 9\nis 1")
    with pytest.raises(InputError, match="line 2"):
        read_glove(path, WORDS)
    path.write_text(", 9 9\n")
    with pytest.raises(InputError, match="none of the questions' words"):
        read_glove(path, ["zebra"])
