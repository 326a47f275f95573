"""A model's folder: `model.json` says what it is, and a trained one has weights beside it."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
import pandas as pd
from safetensors import SafetensorError
from safetensors.torch import load, save

from hvna.compute import pick_device
from hvna.data.features.from_images import open_extractor
from hvna.data.features.settings import FROM_IMAGES, FeatureKind
from hvna.data.features.store import Stores, open_stores
from hvna.data.questions import overlap
from hvna.hub import Pretrained
from hvna.io import InputError, replacing
from hvna.models.choice import ModelChoice, is_our_adapter
from hvna.models.info import (
    RECORD,
    ModelInfo,
    name_features,
    origin_of_features,
    read_info,
    read_record,
)
from hvna.models.mcan import Mcan, McanConfig
from hvna.models.openvqa import import_checkpoint
from hvna.models.san import San, SanConfig
from hvna.models.settings import CheckpointSettings, Loss
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary
from hvna.store import Metadata, make_header, opening, read_frame, write_table

_WEIGHTS, _PREDICTOR, _PRIORS = "weights.safetensors", "predictor.safetensors", "priors.parquet"
_ADAPTER = "adapter_model.safetensors"


def save_model(
    folder: Path,
    info: ModelInfo,
    model: TrainedModel | None = None,
    training_images: Iterable[str] | None = None,
) -> None:
    """With its `training_images`, another study can tell whether the model has seen its own."""
    record: Metadata = {"about": info.stored()}
    with replacing(folder) as scratch:
        scratch.mkdir()
        if model is not None:
            record["about"]["features"] = _feature_names(model.stores)
            record["config"] = msgspec.to_builtins(model.network.config)
            record["vocabulary"] = asdict(model.vocabulary)
            record["loss"] = model.loss
            record["checksums"] = {_WEIGHTS: _save_weights(model.network, scratch / _WEIGHTS)}
            if isinstance(model.priors, Mcan):
                record["predictor"] = msgspec.to_builtins(model.priors.config)
                record["checksums"][_PREDICTOR] = _save_weights(model.priors, scratch / _PREDICTOR)
            elif model.priors is not None:
                write_table(scratch / _PRIORS, "priors", model.priors.reset_index())
        if training_images is not None:
            record["training_images"] = sorted(set(training_images))
        (scratch / RECORD).write_text(make_header("model", record))


def save_adapter(folder: Path, info: ModelInfo, adapted: Any, images: Iterable[str]) -> None:
    """A new folder that peft loads, with hvna's record beside its files."""
    learnt = {name: one.cpu() for name, one in adapted.state_dict().items() if "lora_" in name}
    adapted.save_pretrained(folder, state_dict=learnt, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # an empty model card
    record = {
        "about": info.stored(),
        "checksums": {_ADAPTER: crc32((folder / _ADAPTER).read_bytes())},
        "training_images": sorted(set(images)),
    }
    (folder / RECORD).write_text(make_header("model", record))


def read_adapter_info(folder: Path) -> ModelInfo:
    with opening(path := folder / _ADAPTER):
        if read_record(folder)["checksums"][_ADAPTER] != crc32(path.read_bytes()):
            raise ValueError("its checksum does not match")
    return read_info(folder)


def _save_weights(network: Mcan | San, path: Path) -> int:
    """Returns the file's checksum, which safetensors does not keep."""
    # Cloned, since on CUDA the LSTM's weights are views of one buffer.
    content = save({name: value.cpu().clone() for name, value in network.state_dict().items()})
    path.write_bytes(content)
    return crc32(content)


def load_trained(folder: Path, features: Path | None = None) -> TrainedModel:
    """With no folder of `features`, they are computed as they were for training, if they were.

    Otherwise they are those beside the model, of the study that trained it.
    """
    info, record = read_info(folder), read_record(folder)
    trained_on = info.features or {}
    origins = {kind: origin_of_features(name) for kind, name in trained_on.items()}
    stores, extractors = Stores(), {}
    if features is None and all(origin.startswith(FROM_IMAGES) for origin in origins.values()):
        extractors = {kind: open_extractor(origin) for kind, origin in origins.items()}
    else:
        features = features or folder.resolve().with_name("features")
        stores = open_stores(features, trained_on)
        if _feature_names(stores) != trained_on:
            raise InputError(
                f"{folder} was trained on {trained_on}, but {features} holds "
                f"{_feature_names(stores)}. Use the same features, or train again."
            )
    with opening(folder / RECORD):
        priors: Any = None
        if "predictor" in record:
            priors = _load_network("mcan", record["predictor"], folder / _PREDICTOR, record)
        elif info.prior:
            priors = read_frame(folder / _PRIORS, "priors").set_index("question_id")
        # Before 0.5.0 only the recipe had the loss. VQA's published checkpoints have bce.
        loss = record.get("loss") or (info.train.loss if info.train else "bce")
        vocabulary = Vocabulary(**record["vocabulary"])
    return TrainedModel(load_network(folder), vocabulary, stores, priors, loss, extractors)


def load_network(folder: Path) -> Mcan | San:
    record = read_record(folder)
    with opening(folder / RECORD):
        return _load_network(record["about"]["name"], record["config"], folder / _WEIGHTS, record)


def _load_network(name: str, config: Metadata, weights: Path, record: Metadata) -> Mcan | San:
    with opening(weights, SafetensorError, RuntimeError):
        network: Mcan | San
        if name == "san":
            network = San(msgspec.convert(config, SanConfig))
        else:
            network = Mcan(msgspec.convert(config, McanConfig))
        content = weights.read_bytes()
        if record["checksums"][weights.name] != crc32(content):
            raise ValueError("its checksum does not match")
        network.load_state_dict(load(content))
    return network.to(pick_device())


def _feature_names(stores: Stores) -> dict[FeatureKind, str]:
    return {kind: name_features(store.source, store.size) for kind, store in stores.items()}


def adopt_model(
    choice: ModelChoice,
    checkpoint: CheckpointSettings,
    recipe: tuple[int, Loss] | None,
    features: Path,
    evaluation: pd.DataFrame,
    out: Path,
) -> None:
    """Save in `out` a model that this run does not train.

    An imported checkpoint needs a `recipe`: the longest question, and the loss.
    """
    if checkpoint.path and recipe:
        model = import_checkpoint(checkpoint, open_stores(features, choice.features), *recipe)
        save_model(out, ModelInfo(name=choice.name, checkpoint=checkpoint.path.name), model)
    elif choice.origin == "another study":
        folder = Path(choice.name).expanduser()
        seen = read_record(folder).get("training_images")
        shared = None if seen is None else overlap(seen, evaluation)
        info = read_info(folder).updated(from_another_study=True, overlap=shared)
        save_model(out, info, load_trained(folder, features), seen)
    elif choice.origin == "pretrained":
        found = Pretrained.find("model.name", choice.name, revision=choice.revision)
        info = ModelInfo(name=choice.name, revision=found.revision)
        if is_our_adapter(folder := Path(choice.name).expanduser()):
            shared = overlap(read_record(folder)["training_images"], evaluation)
            info = info.updated(from_another_study=True, overlap=shared)
        save_model(out, info)
    else:
        save_model(out, ModelInfo(name=choice.name))
