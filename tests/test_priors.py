"""MULAN's priors: inside MCAN, from files, and from the predictor."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch

from hvna.attention import read_attention
from hvna.io import InputError
from hvna.maps.store import Maps
from hvna.models.info import read_info
from hvna.models.saved import load_trained
from hvna.training.supervision import Supervision
from tests.helpers import answered, hvna, run_stages
from tests.test_mcan import make_batch, random_questions, tiny

FILES = "prior.source=files", "prior.path=priors"


def with_priors(**layers):
    model = tiny(["region"])
    batch = make_batch(random_questions(["region"], 4))
    plain = model(batch, token_to_token=True)
    model.config = msgspec.structs.replace(model.config, **layers)
    return model, batch, plain


@pytest.mark.parametrize("levels", [[1, 1, 1, 1], [0.02, 7, 0, 1 / 3]])
def test_a_flat_prior_changes_nothing(levels):
    model, batch, plain = with_priors(word_prior_layers=(1,), image_prior_layers=(1,))
    levels = torch.tensor(levels).float()
    batch.token_prior, batch.word_prior = batch.tokens.spread(levels), batch.words.spread(levels)
    output = model(batch)
    torch.testing.assert_close(output.class_logits, plain.class_logits)
    torch.testing.assert_close(output.image.layers[-1], plain.image.layers[-1])


def test_a_prior_multiplies_its_tokens_scores_in_its_layers_alone():
    model, batch, plain = with_priors(image_prior_layers=(1,))
    batch.token_prior, batch.word_prior = (
        torch.rand(batch.tokens.lengths.sum()),
        torch.rand(len(batch.word_ids)),
    )
    output, count = model(batch, token_to_token=True), batch.tokens.lengths[0]
    unit, image = model.decoder[0].own, model._read_image(batch)[:count]
    query, key = (part(image)[:, :16] for part in (unit.query, unit.key))  # the first head
    prior = batch.token_prior[:count] / batch.token_prior[:count].mean()
    expected = (query @ key.T / 4 * prior).softmax(1)
    torch.testing.assert_close(output.token_to_token["image_self"][0][0][0], expected)
    torch.testing.assert_close(output.words.layers[-1], plain.words.layers[-1])
    assert not torch.allclose(output.class_logits, plain.class_logits)


def write_priors(folder, key, words=True):
    run_stages(only=["questions", "split", "gaze"])
    rng = np.random.default_rng(0)
    for row in pd.read_parquet("data/questions.parquet").to_dict("records"):
        files = {f"{folder}/{row[key]}.npy": (5, 7)}
        files |= {f"words/{row['question_id']}.npy": len(row["question"].split())} if words else {}
        for name, shape in files.items():
            Path("priors", name).parent.mkdir(parents=True, exist_ok=True)
            np.save(f"priors/{name}", rng.random(shape))


def test_priors_from_files_travel_with_the_model(study):
    write_priors("by_image", "image_id")
    run_stages(*FILES, "probe.faithfulness=true")
    model = load_trained(Path("data/model"), Path("data/features"))
    asked = pd.read_parquet("data/split/scored.parquet")[:1]
    batch = model.batch(asked)
    given = (
        np.load(f"priors/by_image/{asked['image_id'][0]}.npy").repeat(7, 0).reshape(7, 5, 7).sum(1)
    )
    np.testing.assert_allclose(batch.token_prior, given.ravel() / given.sum(), atol=2e-3)
    words = np.load(f"priors/words/{asked['question_id'][0]}.npy")
    np.testing.assert_allclose(batch.word_prior, words / words.sum(), atol=1e-6)
    with pytest.raises(InputError, match="has none for new"):
        answered(model, asked.assign(question_id="new"))


def test_bad_prior_files_are_named(study):
    write_priors("by_question", "question_id")
    gaze = Maps.load(Path("data/gaze/maps.npz"))
    scored = gaze.question_ids[0]
    for path, values, message in (
        (f"priors/words/{scored}.npy", np.ones(40), "one for each word"),
        (f"priors/by_question/{scored}.npy", 3 * gaze.values[0], "is the gaze that question"),
    ):
        np.save(path, values)
        with pytest.raises(InputError, match=f"{path}.*{message}"):
            run_stages(*FILES)
    Path(path).unlink()
    assert f"no prior for question {scored}" in hvna("check", *(f"-S{one}" for one in FILES)).output
    assert (
        "prior.source is for MCAN"
        in hvna("check", "-Sprior.source=predictor", "-Smodel.name=san").output
    )


def test_the_predictor_learns_from_the_supervising_gaze_and_answers_new_questions(study):
    run_stages("prior.source=predictor", "prior.predictor_epochs=25")
    model = load_trained(Path("data/model"), Path("data/features"))
    config = model.network.config
    assert (config.word_prior_layers, config.image_prior_layers) == ((1,), (1,))
    assert read_info(Path("data/model")).supervision.simulated
    supervised = Supervision.load(Path("data/targets/train.parquet")).targets
    batch = model.batch(supervised)
    tokens, words = model.pack(supervised["question"].tolist(), supervised)
    assert np.corrcoef(batch.token_prior, tokens)[0, 1] > 0.6
    assert np.corrcoef(batch.word_prior, words)[0, 1] > 0.8
    asked = pd.read_parquet("data/split/scored.parquet")[:1].assign(question_id="new")
    stored = read_attention(Path("data/attention.parquet"))[0][0]
    np.testing.assert_allclose(answered(model, asked)["new"][1].weights, stored.weights, atol=1e-6)
    with pytest.raises(InputError, match=r"prior\.image_layers: the model has 1"):
        run_stages("prior.source=predictor", "prior.image_layers=[2]", only=["train"])
