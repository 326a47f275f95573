import msgspec
import numpy as np
import pytest
import torch

from hvna.attention import cell_boxes
from hvna.data.features.store import Tokens
from hvna.models.mcan import SIZES, Mcan, McanConfig, Mlp, MultiHead, Norm
from hvna.models.openvqa import from_openvqa
from hvna.models.packed import Batch, Dropout
from hvna.models.vocabulary import Vocabulary, tokenise
from hvna.training.datasets import Targets
from hvna.training.graphs import fill, tensors_in
from hvna.training.trainer import losses

CPU = torch.device("cpu")


def make_batch(questions, device=CPU):
    """From (word ids, {kind: (features, boxes)}) per question."""
    tokens = {}
    for kind in questions[0][1]:
        features, boxes = zip(*(image[kind] for _, image in questions), strict=True)
        counts = np.array([len(rows) for rows in features])
        tokens[kind] = Tokens(np.concatenate(features), np.concatenate(boxes), counts)
    return Batch([words for words, _ in questions], tokens, device)


def random_questions(kinds, count=9):
    rng = np.random.default_rng(0)

    def tokens():
        rows = rng.integers(1, 60)
        return rng.normal(size=(rows, 8)).astype(np.float32), rng.random((rows, 4))

    return [
        (rng.integers(1, 30, rng.integers(1, 12)).tolist(), {kind: tokens() for kind in kinds})
        for _ in range(count)
    ]


def tiny(kinds):
    torch.manual_seed(0)
    widths = dict.fromkeys(kinds, 8)
    config = McanConfig(
        size=SIZES["tiny"], words=30, answers=5, feature_sizes=widths, box_features=True
    )
    return Mcan(config).eval()


@pytest.mark.parametrize("name", ["vqa_region", "gqa_region_grid"])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [3], [4, 0]])
def test_matches_openvqa(reference, name, rows):
    checkpoint = torch.load(reference / f"oracles/mcan/{name}.pkl", weights_only=True)
    oracle = dict(np.load(reference / f"oracles/mcan/{name}.expected.npz"))
    questions = []
    for row in rows:
        count = oracle["region_count"][row]
        boxes = oracle["boxes_pixels"][row, :count] / np.tile(oracle["image_width_height"][row], 2)
        image = {"region": (oracle["regions"][row, :count], boxes)}
        if "grid" in oracle:
            image["grid"] = (oracle["grid"][row], cell_boxes(7, 7))
        questions.append((np.trim_zeros(oracle["tokens"][row]).tolist(), image))
    batch = make_batch(questions)
    with torch.no_grad():
        output = from_openvqa(checkpoint["state_dict"], heads=4)(batch, token_to_token=True)

    token_weights = output.image.layers[-1].split(batch.tokens.lengths.tolist())
    word_weights = output.words.layers[-1].split(batch.words.lengths.tolist())
    worst = 0
    for at, row in enumerate(rows):
        words = np.flatnonzero(oracle["tokens"][row])
        slots = np.r_[: oracle["region_count"][row], 100 : oracle["image_reduction"].shape[1]]
        last = {kind: layers[-1][at].mean(0) for kind, layers in output.token_to_token.items()}
        for ours, theirs in (
            (output.class_logits[at], oracle["logits"][row]),
            (token_weights[at], oracle["image_reduction"][row, slots]),
            (word_weights[at], oracle["word_reduction"][row, words]),
            (last["word_self"], oracle["last_word_self"][row][np.ix_(words, words)]),
            (last["image_self"], oracle["last_image_self"][row][np.ix_(slots, slots)]),
            (last["guided"], oracle["last_guided"][row][np.ix_(slots, words)]),
        ):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
            worst = max(worst, np.abs(ours.numpy() - theirs).max())
    print(f"largest difference: {worst:.1e}")


@pytest.mark.parametrize("kinds", [["region"], ["grid"], ["region", "grid"]])
def test_a_batch_gives_what_its_questions_give_alone(kinds):
    model, questions = tiny(kinds), random_questions(kinds)
    together = model(make_batch(questions), token_to_token=True)
    together.class_logits.square().sum().backward()
    gradients = [
        parameter.grad.clone() for parameter in model.parameters() if parameter.grad is not None
    ]
    model.zero_grad()
    alone = [model(make_batch([question]), token_to_token=True) for question in questions]
    sum(output.class_logits.square().sum() for output in alone).backward()

    for part in (
        lambda o: o.class_logits,
        lambda o: o.image.layers[0],
        lambda o: o.words.layers[0],
    ):
        torch.testing.assert_close(part(together), torch.cat(list(map(part, alone))))
    for kind, (layer,) in together.token_to_token.items():
        torch.testing.assert_close(layer, [output.token_to_token[kind][0][0] for output in alone])
    expected = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-3)


def test_an_images_regions_come_before_its_cells():
    questions = random_questions(["region", "grid"], 3)
    model, (words, image) = tiny(["region", "grid"]), questions[0]
    flipped = image | {"grid": tuple(part[::-1].copy() for part in image["grid"])}
    before, after = (model(make_batch([(words, one)])).image.layers[-1] for one in (image, flipped))
    regions = len(image["region"][0])
    torch.testing.assert_close(after, torch.cat([before[:regions], before[regions:].flip(0)]))


def test_linear_layers_see_no_padding():
    model, batch = tiny(["region"]), make_batch(random_questions(["region"]))
    seen = set()
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(
                lambda _, inputs, __: seen.add(inputs[0].shape[:-1].numel())
            )
    model(batch)
    assert seen == {9, batch.words.lengths.sum(), batch.tokens.lengths.sum()}


@pytest.mark.parametrize(
    ("words", "answers", "kinds", "boxes", "parameters"),
    [
        (20573, 3129, ["region"], False, 57_812_791),
        (2933, 1843, ["region"], True, 52_263_505),
        (2933, 1843, ["region", "grid"], True, 53_312_593),
    ],
)
def test_small_has_the_references_number_of_parameters(words, answers, kinds, boxes, parameters):
    widths = dict.fromkeys(kinds, 2048)
    config = McanConfig(
        size=SIZES["small"], words=words, answers=answers, feature_sizes=widths, box_features=boxes
    )
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Mcan(config).parameters()) == parameters


def test_large_runs():
    config = McanConfig(size=SIZES["large"], words=30, answers=5, feature_sizes={"grid": 8})
    with torch.no_grad():
        output = Mcan(config).eval()(make_batch(random_questions(["grid"], 2)), token_to_token=True)
    assert output.image.layers[-1].sum() == pytest.approx(2)
    assert len(output.token_to_token["guided"]) == 6


def test_norm_divides_by_the_unbiased_deviation():
    values = torch.tensor([[1.0, 2.0, 3.0]])
    torch.testing.assert_close(Norm(3)(values), torch.tensor([[-1.0, 0.0, 1.0]]))


def test_our_dropout_gives_the_values_and_gradients_of_the_plain_formula(monkeypatch):
    """With every draw fixed, in the feed-forward layer and on the attention's weights."""

    def kept(input):
        return (torch.arange(input.numel()) % 3 > 0).view(input.shape).float()

    monkeypatch.setattr(Dropout, "_kept", staticmethod(kept))
    torch.manual_seed(0)
    mlp, unit = Mlp(8, 16, 8, 0.25), MultiHead(8, 2, 0.25)
    states, is_real = torch.randn(3, 2, 5, 8, requires_grad=True), torch.arange(5) < 4
    hidden, sources = mlp.hidden(states).relu(), [states, *mlp.parameters()]
    weights = (states @ states.mT / 8**0.5).masked_fill(~is_real, -torch.inf).softmax(-1)
    for ours, plain in (
        (mlp(states), mlp.out(hidden * kept(hidden) / 0.75)),
        (unit._attend(states, states, states, is_real), weights * kept(weights) / 0.75 @ states),
    ):
        found = [
            (
                one,
                torch.autograd.grad(one.square().sum(), sources, allow_unused=True),
            )
            for one in (ours, plain)
        ]
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_dropout_drops_independently_at_its_rate():
    torch.manual_seed(0)
    ones = torch.ones(400_001)
    dropped = Dropout(0.1)(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    lanes = (dropped[:-1] == 0).view(-1, 4).T.float()
    torch.testing.assert_close(lanes.mean(1), torch.full((4,), 0.1), atol=0.004, rtol=0)
    torch.testing.assert_close(lanes.corrcoef(), torch.eye(4), atol=0.015, rtol=0)
    assert Dropout(0.1).eval()(ones).equal(ones)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bf16_stays_near_float32(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    model, questions = tiny(["region", "grid"]), random_questions(["region", "grid"])
    expected = model(make_batch(questions))
    device = torch.device(device)
    with torch.autocast(device.type, torch.bfloat16):
        output = model.to(device)(make_batch(questions, device))
    output.class_logits.sum().backward()
    torch.testing.assert_close(output.class_logits.cpu(), expected.class_logits, atol=0.05, rtol=0)
    torch.testing.assert_close(
        output.image.layers[-1].cpu(), expected.image.layers[-1], atol=0, rtol=0.05
    )
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("kinds", [["region"], ["grid"], ["region", "grid"]])
def test_filler_changes_no_loss_or_gradient_and_leaves_few_shapes(kinds):
    config = msgspec.structs.replace(
        tiny(kinds).config, word_prior_layers=(1,), image_prior_layers=(1,)
    )
    model, found = Mcan(config).eval(), []
    batch = make_batch(random_questions(kinds))
    batch.token_prior, batch.word_prior = (
        torch.rand(batch.tokens.rows),
        torch.rand(batch.words.rows),
    )
    targets = Targets(torch.rand(9, 5), torch.rand(batch.tokens.rows), torch.rand(batch.words.rows))
    for given, wanted in ((batch, targets), filled := fill(batch, targets)):
        parts = losses(model(given), wanted, "bce")
        found.append((parts, torch.autograd.grad(parts.sum(), list(model.parameters()))))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)
    sizes = {size for _, tensor in tensors_in(filled) for size in tensor.shape}
    assert not sizes & {batch.tokens.rows, batch.words.rows}


def test_words():
    assert tokenise("What's on the T-shirt (left/right)?") == [
        "whats",
        "on",
        "the",
        "t",
        "shirt",
        "left",
        "right",
    ]
    vocabulary = Vocabulary.build(
        ["A red t-shirt"],
        [["a"], ["no", "yes", "yes"], ["yes"], ["no"], ["no"]],
        max_words=4,
        max_answers=2,
    )
    assert vocabulary.answers == ["yes", "no"]
    assert vocabulary.encode("Blue ? t-shirt, a red") == [1, 5, 6, 3]
    assert vocabulary.word_of_each_token("Blue ? t-shirt, a red") == [0, 2, 2, 3]
    assert vocabulary.encode("?") == [1]
