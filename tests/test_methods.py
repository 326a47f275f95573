"""The attention methods on MCAN, the sweep and faithfulness."""

from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch

from hvna.analysis.choosing import Halves, pick_head
from hvna.analysis.gaze_grid import GazeGrid
from hvna.analysis.probes import removal_drops, sweep_heads
from hvna.data.features.store import ImageFeatures, open_stores, write_shards
from hvna.io import InputError
from hvna.maps.render import remap, token_density
from hvna.maps.settings import RemapSettings
from hvna.methods.catalogue import METHODS, resolve_method
from hvna.methods.settings import ExtractSettings
from hvna.methods.weights import normalised
from hvna.models.base import AttentionLayers, ModelOutput
from hvna.models.mcan import SIZES, Mcan, McanConfig
from hvna.models.settings import McanSettings
from hvna.models.trained import TrainedModel, planned_capabilities
from hvna.models.vocabulary import Vocabulary
from tests import helpers

KEEP, SWAP, FIRST = [[1.0, 0], [0, 1]], [[0.0, 1], [1, 0]], [[1.0, 0], [1, 0]]


def one_layer(weights):
    return AttentionLayers([weights], lambda layers: [layers[0][None, None]])


def by_method(output, **settings):
    settings = resolve_method(planned_capabilities(McanSettings()), ExtractSettings(**settings))
    (weights,) = METHODS[settings.source].function(None, [None], output, settings)
    return [normalised(part).tolist() for part in weights]


LAYERS = {
    "image_self": [[FIRST, FIRST], [KEEP, SWAP]],
    "word_self": [[KEEP, KEEP], [FIRST, KEEP]],
    "guided": [[KEEP, SWAP], [FIRST, FIRST]],
}
OUTPUT = ModelOutput(
    image=one_layer(torch.tensor([0.2, 0.8])),
    words=one_layer(torch.tensor([0.75, 0.25])),
    token_to_token={kind: torch.tensor(layers)[:, None] for kind, layers in LAYERS.items()},
)


@pytest.mark.parametrize(
    ("params", "tokens", "words"),
    [
        ({}, [0.2, 0.8], [0.75, 0.25]),
        ({"source": "self"}, [0.5, 0.5], [0.75, 0.25]),
        ({"source": "self", "layer": 1, "head": 2}, [1, 0], [0.5, 0.5]),
        ({"source": "guided", "layer": 1, "head": 2}, [0.25, 0.75], [0.8, 0.2]),
        # Tokens: the last layer gives (0.35, 0.65), and the first moves half of 0.65 over.
        # Words: guided attention brings (0.625, 0.125), and a quarter of 0.375 then moves over.
        ({"source": "rollout"}, [0.675, 0.325], [1.46875 / 1.75, 0.28125 / 1.75]),
    ],
)
def test_by_hand(params, tokens, words):
    np.testing.assert_allclose(by_method(OUTPUT, **params), [tokens, words], atol=1e-6)


def test_gradient_weighting_by_hand():
    tokens, words = (torch.tensor(w, requires_grad=True) for w in ([0.5, 0.25, 0.25], [1.0]))
    logits = torch.tensor([[1.0, 6, -4], [9, -9, -9]]) @ tokens - words  # 0 and -1
    output = ModelOutput(image=one_layer(tokens), words=one_layer(words), answer_logits=logits[:1])
    assert by_method(output, source="gradient") == [[0.25, 0.75, 0], [0]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shards")
    for kind in ("region", "grid"):
        images = [
            ImageFeatures(
                str(n), "", rng.normal(size=(t, 8)), np.sort(rng.random((t, 2, 2)), 1).reshape(t, 4)
            )
            for n, t in enumerate(rng.integers(2, 25, 11))
        ]
        write_shards(folder / kind, images, "test")
    torch.manual_seed(0)
    size, widths = msgspec.structs.replace(SIZES["tiny"], layers=2), {"region": 8, "grid": 8}
    network = Mcan(McanConfig(size=size, words=9, answers=20, feature_sizes=widths))
    for name, parameter in network.named_parameters():  # so that answers depend on the inputs
        parameter.data *= 0 if "bias" in name else 2
    vocabulary = Vocabulary(["PAD", "UNK", *"abcdefg"], list(map(str, range(20))), 14)
    return TrainedModel(network, vocabulary, open_stores(folder, widths))


QUESTIONS = pd.DataFrame(
    [(str(n), str(n), " ".join("abcdefg"[n % 4 : 4 + n % 3])) for n in range(11)],
    columns=["question_id", "image_id", "question"],
)
HUMAN = np.random.default_rng(1).random((11, 28, 28), np.float32)


def in_order(model, questions=QUESTIONS, **settings):
    """The answers, and the attention."""
    return list(zip(*helpers.answered(model, questions, **settings).values(), strict=True))


def test_each_token_keeps_its_box_and_kind(model):
    regions, cells = (model.stores[kind].of_image("3").boxes for kind in ("region", "grid"))
    attention = in_order(model)[1][3]
    np.testing.assert_equal(attention.boxes, np.vstack([regions, cells]))
    assert attention.is_region.tolist() == [True] * len(regions) + [False] * len(cells)


def test_contrast_serves_mcan_too(model):
    neutral = in_order(model, QUESTIONS.assign(question="g g"))[1]
    found = in_order(model, source="contrast", neutral="g g")[1]
    for ours, plain, baseline in zip(found, in_order(model)[1], neutral, strict=True):
        ratio = plain.weights / (baseline.weights + 1e-3 / len(plain.weights))
        np.testing.assert_allclose(ours.weights, ratio / ratio.sum(), rtol=1e-3)


@pytest.mark.parametrize("source", ["self", "guided", "rollout", "gradient"])
def test_no_source_changes_an_answer_or_depends_on_the_batch(model, source):
    answers, attention = in_order(model, source=source)
    plain_answers, plain = in_order(model)
    assert answers == plain_answers
    assert len(set(answers)) > 1
    assert not np.allclose(attention[0].weights, plain[0].weights)
    for row, together in enumerate(attention):
        (alone,) = in_order(model, QUESTIONS[row : row + 1], source=source)[1]
        np.testing.assert_allclose(together.weights, alone.weights, atol=1e-5)
        np.testing.assert_allclose(together.word_weights, alone.word_weights, atol=1e-5)


def test_the_gradient_is_that_of_the_chosen_answer(model):
    """Central differences through the fusion, nudging the pooled image vector along each token."""
    network, seen = model.network.eval(), {}
    hooks = [
        getattr(network, name).register_forward_hook(
            lambda _, i, o, name=name: seen.update({name: (i[0], *o)})
        )
        for name in ("reduce_image", "reduce_words")
    ]
    (attention,) = in_order(model, QUESTIONS[:1], source="gradient")[1]
    for hook in hooks:
        hook.remove()
    states, image, weights = seen["reduce_image"]
    fused, steps = (
        image + seen["reduce_words"][1],
        0.01 * states @ network.reduce_image.merge.weight.T,
    )
    up, down, middle = (
        network.classify(network.fuse(x)) for x in (fused + steps, fused - steps, fused)
    )
    expected = (weights.values * (up - down)[:, middle.argmax()]).clamp(min=0).detach()
    np.testing.assert_allclose(attention.weights, expected / expected.sum(), atol=1e-3)


def test_a_layer_that_the_model_lacks(model):
    with pytest.raises(InputError, match=r"extract\.layer: the model has 2"):
        in_order(model, source="self", layer=3)


def test_the_sweep_equals_extracting_each_head(model):
    rendering = RemapSettings(size=28)
    images = QUESTIONS["image_id"].to_numpy()
    maps = remap(in_order(model, source="guided", layer=1, head=3)[1], rendering)
    gaze = GazeGrid.of_maps((maps**3).__getitem__, 11)
    table = sweep_heads(
        model, QUESTIONS, {}, in_order(model)[1], gaze, ExtractSettings(), rendering
    )
    assert table.shape == (11, 16)
    expected = Halves(gaze, images).gains(maps)
    np.testing.assert_allclose(table["guided, layer 1, head 3"], expected, atol=1e-3)
    assert pick_head(table, images)["chosen"].idxmax() == "guided, layer 1, head 3"


def test_density_does_not_favour_big_boxes():
    boxes = np.array([[0, 0, 1, 1], [0.5, 0, 1, 0.5], [0.25, 0, 0.75, 0.25]])
    np.testing.assert_allclose(token_density(np.float32([[0, 8], [0, 0]]), boxes), [2, 8, 4])


def test_removal_equals_a_model_given_fewer_tokens(model, tmp_path):
    attention = in_order(model)[1]
    drops = removal_drops(model, QUESTIONS, {}, attention, HUMAN, 0.25)
    row, asked = attention[3], QUESTIONS[3:4]
    before = model.network(model.batch(asked)).class_logits.softmax(1)[0]
    for name, ranking in (("model", row.weights), ("people", token_density(HUMAN[3], row.boxes))):
        kept = ranking < np.sort(ranking)[-round(len(ranking) / 4)]
        for kind, store in model.stores.items():
            tokens, rows = store.gather(["3"]), kept[row.is_region == (kind == "region")]
            write_shards(
                tmp_path / name / kind,
                [ImageFeatures("3", "", tokens.features[rows], tokens.boxes[rows])],
                "",
            )
        fewer = replace(model, stores=open_stores(tmp_path / name, model.stores))
        after = model.network(fewer.batch(asked)).class_logits.softmax(1)[0]
        assert drops[name][3] == pytest.approx((before - after)[before.argmax()].item(), abs=1e-6)
    assert drops["random"].nunique() == 11
