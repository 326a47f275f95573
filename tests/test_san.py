import msgspec
import numpy as np
import pytest
import torch

from hvna.attention import read_attention
from hvna.data.features.store import Tokens
from hvna.io import InputError
from hvna.models.packed import Batch
from hvna.models.san import San, SanConfig
from hvna.models.settings import SanSettings
from tests.helpers import run_stages


def network(**sizes):
    torch.manual_seed(0)
    settings = SanSettings(**sizes).model_dump(exclude={"train"})
    return San(
        msgspec.convert(
            settings | {"words": 9, "answers": 5, "feature_widths": {"grid": 6}}, SanConfig
        )
    ).eval()


def naive(san, words, cells):
    """One question, with the fact sheet's equations written out."""
    _, (hidden, cell) = san.lstm(san.embedding.weight[words].tanh())
    query = torch.cat([state for pair in zip(cell, hidden, strict=True) for state in pair])
    image = san.project["grid"](cells / cells.norm(dim=1, keepdim=True)).tanh()
    maps = []
    for layer in san.stack:
        joint = (layer.image(image).tanh() + layer.query(query).tanh()).tanh()
        maps.append(layer.score(joint)[:, 0].softmax(0))
        query = query + maps[-1] @ image
    return san.classify(query), maps


def test_a_ragged_batch_equals_the_equations():
    san = network(layers=3, word_width=4, lstm_width=3, attention_width=7, initial_range=0.9)
    words, counts = [[3], [4, 5, 6, 1], [8, 2]], np.array([40, 3, 9])
    cells = torch.randn(counts.sum(), 6)
    tokens = Tokens(cells.numpy(), np.zeros((len(cells), 4)), counts)
    output = san(Batch(words, {"grid": tokens}, torch.device("cpu")), token_to_token=True)
    for row, own in enumerate(cells.split(counts.tolist())):
        logits, maps = naive(san, words[row], own)
        torch.testing.assert_close(output.class_logits[row], logits)
        torch.testing.assert_close(output.image.pooled[row][:, 0], torch.stack(maps))


def test_the_default_sizes_are_the_thesiss():
    san = network()
    assert san.project["grid"].out_features == san.classify.in_features == 1024
    assert [layer.score.in_features for layer in san.stack] == [512, 512]
    assert max(parameter.abs().max() for parameter in san.parameters()) <= 0.08


def test_each_layer_is_extractable(study):
    run_stages("model.name=san", "probe.sweep=true", "probe.faithfulness=true")
    assert "Best head on half of the images" in (study / "reports/verdict.txt").read_text()
    assert "stacked, layer 1, head 1" in (study / "reports/sweep.csv").read_text()

    def weights(*settings):
        run_stages("model.name=san", *settings, only=["extract"])
        return read_attention(study / "data/attention.parquet")[0][0].weights

    np.testing.assert_array_equal(weights(), weights("extract.layer=2"))
    for other in ("extract.layer=1", "extract.source=gradient"):
        assert not np.allclose(weights(), weights(other))
    with pytest.raises(InputError, match="the model has 2"):
        weights("extract.layer=3")
