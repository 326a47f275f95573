"""A model's folder: `model.json` says what it is, and a trained one has weights beside it."""

from dataclasses import asdict
from pathlib import Path

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from hvna.core.errors import InputError
from hvna.core.files import replacing
from hvna.core.store import Notes, make_header, opening, parse_header
from hvna.device import pick_device
from hvna.features.store import Stores, open_stores
from hvna.models.mcan.network import Mcan, McanConfig
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary

_RECORD, _WEIGHTS = "model.json", "weights.safetensors"


def save_model(folder: Path, about: Notes, model: TrainedModel | None = None) -> None:
    """`about` has the model's name and whatever else its results should record."""
    record = {"about": about}
    with replacing(folder) as scratch:
        scratch.mkdir()
        if model is not None:
            record["config"] = asdict(model.network.config)
            record["vocabulary"] = asdict(model.vocabulary)
            record["about"] = about | {"features": _signatures(model.stores)}
            # Cloned, since on CUDA the LSTM's weights are views of one buffer.
            weights = model.network.state_dict()
            save_file({name: weights[name].cpu().clone() for name in weights}, scratch / _WEIGHTS)
        (scratch / _RECORD).write_text(make_header("model", record))


def read_record(folder: Path) -> Notes:
    with opening(folder / _RECORD):
        return parse_header((folder / _RECORD).read_bytes(), "model", folder / _RECORD)


def load_trained(folder: Path, features: Path) -> TrainedModel:
    record = read_record(folder)
    trained_on = record["about"]["features"]
    stores = open_stores(features, trained_on)
    if _signatures(stores) != trained_on:
        raise InputError(
            f"{folder} was trained on {trained_on}, but {features} holds "
            f"{_signatures(stores)}. Use the same features, or train again."
        )
    with opening(folder / _WEIGHTS, SafetensorError, RuntimeError):
        network = Mcan(msgspec.convert(record["config"], McanConfig))
        network.load_state_dict(load_file(folder / _WEIGHTS))
    return TrainedModel(network.to(pick_device()), Vocabulary(**record["vocabulary"]), stores)


def _signatures(stores: Stores) -> dict[str, str]:
    return {kind: f"{store.source}, width {store.width}" for kind, store in stores.items()}
