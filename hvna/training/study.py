"""From a study's questions and shards to a saved model and its curves."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import pandas as pd
import torch

from hvna.core.console import say
from hvna.core.errors import InputError
from hvna.core.files import replacing
from hvna.core.params import McanSettings, TrainSettings
from hvna.datasets.questions import in_split
from hvna.device import pick_device
from hvna.features.store import Stores
from hvna.models.mcan.network import SIZES, Mcan, McanConfig
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary
from hvna.training.glove import read_glove
from hvna.training.loop import Epoch, fit


def train_mcan(
    questions: pd.DataFrame,
    stores: Stores,
    mcan: McanSettings,
    train: TrainSettings,
    seed: int,
    glove: Path | None = None,
) -> tuple[TrainedModel, list[Epoch]]:
    offered = in_split(questions, "train")
    training = offered[offered["answers"].map(len) > 0]
    if training.empty:
        raise InputError(
            "the study's questions/ folder has no training questions with answers. Add the split "
            "that questions.train names, or set model.name=Salesforce/blip-vqa-base."
        )
    if unanswered := len(offered) - len(training):
        say(f"Left out, training questions without answer: {unanswered:,}.")
    vocabulary = Vocabulary.build(
        training["question"], training["answers"], train.max_words, train.max_answers
    )
    vectors = read_glove(glove, vocabulary.words) if glove else None
    size = SIZES[mcan.size]
    config = McanConfig(
        size=size if vectors is None else replace(size, word_width=vectors.shape[1]),
        words=len(vocabulary.words),
        answers=len(vocabulary.answers),
        feature_widths={kind: store.width for kind, store in stores.items()},
        box_features=mcan.box_features,
        dropout=mcan.dropout,
    )
    torch.manual_seed(seed)
    network = Mcan(config)
    if vectors is not None:
        network.embedding.weight.data.copy_(torch.from_numpy(vectors))
    model = TrainedModel(network.to(pick_device()), vocabulary, stores)
    say(
        f"Training MCAN-{mcan.size} on {len(training):,} questions "
        f"({' and '.join(stores)} features, {model.device.type})."
    )
    return model, fit(model, training, in_split(questions, "eval"), train, seed)


def write_curves(path: Path, history: list[Epoch]) -> None:
    curves = pd.DataFrame(map(asdict, history), columns=[field.name for field in fields(Epoch)])
    with replacing(path) as scratch:
        curves.to_csv(scratch, index=False, float_format="%.6g", lineterminator="\n")
