"""What every method must do, and the methods that follow paths against naive versions."""

from functools import cache
from itertools import product

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benchmarks.usual_loop import UsualLoop
from hvna.attention import cell_boxes
from hvna.data.images import load_rgb
from hvna.methods import paths, spatial
from hvna.methods.catalogue import METHODS, methods_of
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.models.base import (
    AttentionGraph,
    AttentionLayers,
    EncodedImage,
    ModelOutput,
    Sample,
    Unit,
    spans_of,
)
from tests.helpers import answered, load_pretrained_model
from tests.tiny_models import TINY, save_planted_blip, save_tiny_blip

# The others are MCAN's and SAN's own, which test_methods.py has.
SOURCES = [name for name in METHODS if name not in ("reduction", "stacked", "self", "guided")]
TEXTS = ["red ?", "how many circle are there ?", "what is a red circle"]
QUESTIONS = pd.DataFrame({"question_id": list("abc"), "image_id": "1", "question": TEXTS})


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    savers = TINY | {"planted": save_planted_blip, "other": lambda at: save_tiny_blip(at, seed=1)}
    folder = cache(lambda name: savers[name](tmp_path_factory.mktemp("model")))
    return cache(lambda name: (load_pretrained_model(folder(name), max_tokens=2), folder(name)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Grey noise, with red in patch 6 of 16 and blue in patch 12."""
    grey = np.random.default_rng(0).integers(90, 160, (32, 32), np.uint8)
    image, path = Image.fromarray(grey).convert("RGB"), tmp_path_factory.mktemp("images") / "1.png"
    image.paste("red", (16, 8, 24, 16))
    image.paste("blue", (0, 24, 8, 32))
    image.save(path)
    return {"1": path}


@pytest.mark.parametrize("source", SOURCES)
def test_a_planted_dependence_is_found(load, files, source):
    found = answered(load("planted")[0], QUESTIONS[:2], files, source=source, windows=4)
    for question_id, patch in (("a", 6), ("b", 12)):
        second, first = np.sort(weights := found[question_id][1].weights)[-2:]
        assert (weights.argmax(), first > 1.05 * second) == (patch, True)


@pytest.mark.parametrize("source", SOURCES)
def test_other_random_weights_change_the_map(load, files, source):
    ours, theirs = (
        answered(load(name)[0], QUESTIONS, files, source=source)["c"][1].weights
        for name in ("blip", "other")
    )
    assert np.abs(ours - theirs).sum() > 0.1


@pytest.mark.parametrize("family", ["blip", "qwen 3", "gemma"])
def test_no_method_changes_an_answer_or_depends_on_the_batch(load, files, family):
    model = load(family)[0]
    assert methods_of(model.capabilities) == SOURCES
    plain = [answer for answer, _ in answered(model, QUESTIONS, files, source="raw").values()]
    for source in SOURCES:
        together = answered(model, QUESTIONS, files, source=source, windows=2)
        assert [answer for answer, _ in together.values()] == plain
        answer, alone = answered(model, QUESTIONS[:1], files, source=source, windows=2)["a"]
        assert answer == plain[0]
        for part in ("weights", "word_weights"):
            ours, theirs = getattr(together["a"][1], part), getattr(alone, part)
            np.testing.assert_allclose(ours, theirs, atol=2e-4, err_msg=source)


def test_methods_that_share_a_pass_give_what_they_give_alone(load, files):
    model, each = load("blip")[0], [ExtractSettings(source=source) for source in SOURCES]
    _, shared = next(read_attention_of(model, QUESTIONS, files, each))
    for source, row in zip(SOURCES, shared, strict=True):
        alone = answered(model, QUESTIONS, files, source=source)["a"][1]
        np.testing.assert_allclose(row.weights, alone.weights, atol=1e-4, err_msg=source)


def test_a_decoder_equals_products_of_the_eager_models_matrices(load, files):
    """Rollout and relevance as their papers write them, with the image's tokens as inputs."""
    model, folder = load("llava")
    usual, text = UsualLoop(str(folder)), TEXTS[2]
    inputs = usual.inputs(load_rgb(files["1"]), text)
    (said, _), prompt = (
        next(read_attention_of(model, QUESTIONS[2:], files, [])),
        inputs["input_ids"],
    )
    answer = torch.tensor([said.token_ids])
    ids = torch.cat([prompt, answer[:, :-1]], 1)
    output = usual.model(ids, pixel_values=inputs["pixel_values"], output_attentions=True)
    rows, image = slice(prompt.shape[1] - 1, None), (ids[0] == 256).nonzero()[:, 0]
    slopes = torch.autograd.grad(
        output.logits[0, rows].gather(1, answer.T).sum(), output.attentions
    )
    itself, is_text = torch.eye(ids.shape[1]), torch.arange(ids.shape[1])[:, None] > image[-1]
    products = {"rollout": itself, "relevance": itself}
    for weights, slope in zip(output.attentions, slopes, strict=True):
        steps = {
            "rollout": (weights[0].mean(0) + itself) / 2,
            "relevance": (weights * slope)[0].clamp(min=0).mean(0) + itself,
        }
        products = {name: steps[name].where(is_text, itself) @ products[name] for name in steps}
    for source, product_ in products.items():
        expected = product_[rows].sum(0)[image].detach()
        ours = answered(model, QUESTIONS, files, source=source)["c"][1].weights
        np.testing.assert_allclose(ours, expected / expected.sum(), atol=1e-5)


def two_streams(depth):
    """As LXMERT: in each layer 4 regions and 3 words attend to each other, then to themselves."""
    torch.manual_seed(0)
    image, words = spans_of(4, 3)
    pairs = [[(words, image), (image, words)], [(words, words), (image, image)]] * depth
    layers = [
        [Unit(a, b, (3 * torch.randn(len(a), len(b))).softmax(1)) for a, b in layer]
        for layer in pairs
    ]
    return AttentionGraph(layers, image, words, words[:1])


def test_flow_equals_networkxs_maximum_flow():
    graph, network = two_streams(2), networkx.DiGraph()
    for depth, layer in enumerate(graph.layers):
        for unit in layer:
            for (row, query), (column, key) in product(*map(enumerate, (unit.queries, unit.keys))):
                capacity = (unit.weights[row, column].item() + (query == key)) / 2
                network.add_edge((depth + 1, query), (depth, key), capacity=capacity)
            for query in set(unit.queries) - set(unit.keys):
                network.add_edge((depth + 1, query), (depth, query), capacity=0.5)
    expected = [networkx.maximum_flow_value(network, (4, 4), (0, token)) for token in range(7)]
    np.testing.assert_allclose(paths.flows(graph), expected, atol=1e-6)
    assert len(set(np.round(expected, 3))) > 2


def test_relevance_between_two_streams_follows_the_papers_rules():
    graph = two_streams(2)
    tt, ii, ti, it = torch.eye(3), torch.eye(4), torch.zeros(3, 4), torch.zeros(4, 3)

    def barred(own):  # equations 8 and 9
        gathered = own - (itself := torch.eye(len(own)))
        return (gathered / gathered.sum(1, keepdim=True)).nan_to_num() + itself

    for crossing, within in zip(graph.layers[::2], graph.layers[1::2], strict=True):
        a_ti, a_it, a_tt, a_ii = (unit.weights for unit in (*crossing, *within))
        ti, it, tt, ii = (
            ti + barred(tt).T @ a_ti @ barred(ii),  # 10
            it + barred(ii).T @ a_it @ barred(tt),
            tt + a_ti @ it,  # 11
            ii + a_it @ ti,
        )
        tt, ti, ii, it = tt + a_tt @ tt, ti + a_tt @ ti, ii + a_ii @ ii, it + a_ii @ it  # 6 and 7
    found = paths.relevances(graph)
    np.testing.assert_allclose(found[:4], ti[0], rtol=1e-5)
    np.testing.assert_allclose(found[5:], tt[0, 1:], rtol=1e-5)


def test_heads_keeps_those_that_localise_and_drops_the_sink():
    heads = torch.ones(24, 64)
    heads[:, 0] = 200  # a sink
    heads[:5, 27] = 40  # the five to find
    heads[5:14, [9, 14, 49, 54]] = 40  # scattered
    heads[14:, 60] = 90  # more peaked, but with little attention on the image
    heads[14:] /= 10
    output = ModelOutput(image=AttentionLayers([heads], lambda x: [x[0].reshape(4, 6, 64)]))
    sample = Sample(EncodedImage(cell_boxes(8, 8), None), "?")
    ((weights, _),) = spatial.localising_heads(None, [sample], output, ExtractSettings())
    expected = np.r_[0, np.ones(26), 40, np.ones(36)]
    np.testing.assert_allclose(weights, expected / expected.sum(), atol=1e-6)


def test_occlusion_is_the_fall_in_log_probability(load, files):
    model = load("planted")[0]
    row = answered(model, QUESTIONS[:1], files, source="occlusion", windows=2)["a"][1]
    assert row.weights.reshape(4, 4)[:2, 2:].tolist() == [[row.weights.max()] * 2] * 2
    assert row.weights.max() > 0.2


def test_contrast_says_when_a_question_is_nearly_the_neutral_one(load, files):
    asked = QUESTIONS.assign(question=["What is in this picture?", "red ?", "how many"])
    found = answered(load("planted")[0], asked, files, source="contrast")
    assert [row.repeats_neutral for _, row in found.values()] == [True, False, True]
