"""From a model's name or folder to a `VQAModel`."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import pandas as pd
from torch import Tensor

from hvna.data.features.store import open_stores
from hvna.hub import Pretrained
from hvna.io import InputError, some
from hvna.models.base import Capabilities, InputImage, VQAModel
from hvna.models.choice import ModelChoice, choose_existing, is_our_adapter
from hvna.models.function import as_model
from hvna.models.generative import PretrainedModel
from hvna.models.info import ModelInfo, read_info
from hvna.models.openvqa import read_checkpoint
from hvna.models.saved import load_network, load_trained, read_adapter_info
from hvna.models.settings import CheckpointSettings, EncodingSettings, GenerationSettings
from hvna.models.trained import TrainedModel
from hvna.models.user_code import build_user_model


def load_chosen(
    choice: ModelChoice, generation: GenerationSettings, setting: str = "model.name"
) -> tuple[VQAModel, ModelInfo]:
    """A model that needs no training. `setting` is where its name was given, for messages."""
    if choice.origin == "user":
        return as_model(build_user_model(choice.name), choice.name), ModelInfo(name=choice.name)
    if choice.origin == "another study":
        folder = Path(choice.name).expanduser()
        return load_trained(folder), read_info(folder)
    Pretrained.require_transformers(setting, choice.name)
    from hvna.models.families import load_pretrained  # transformers is optional, and slow

    if not is_our_adapter(folder := Path(choice.name).expanduser()):
        return load_pretrained(setting, choice.name, choice.revision, generation)
    recorded = read_adapter_info(folder).stored()
    # Raw attention is what was supervised, and a method that divides by it would hide that.
    model, info = load_pretrained(setting, choice.name, None, generation, default_method="raw")
    return model, ModelInfo.model_validate(
        info.model_dump(exclude={"base"}, exclude_unset=True) | recorded
    )


def open_model(
    folder: Path, features: Path, encodings: Path, generation: GenerationSettings
) -> tuple[VQAModel, ModelInfo]:
    """The model of a study's run, with what earlier stages made of the images."""
    info = read_info(folder)
    if info.features:
        return load_trained(folder, features), info
    of_study = info.model_dump(include={"from_another_study", "overlap"}, exclude_unset=True)
    model, info = load_chosen(choice := choose_existing(str(folder), "model.name"), generation)
    if isinstance(model, PretrainedModel):
        model.encodings, model.stores = encodings, open_stores(features, choice.features)
    return model, info.updated(**of_study)


def open_vision_encoder(
    folder: Path, settings: EncodingSettings
) -> Callable[[InputImage], Mapping[str, Tensor]]:
    choice = choose_existing(str(folder), "model.name")
    model, _ = load_chosen(choice, GenerationSettings(**settings.model_dump()))
    assert isinstance(model, PretrainedModel)
    return model.run_vision_encoder


def require_inputs(model: VQAModel, questions: pd.DataFrame, images: Collection[str]) -> None:
    """Fail now, and not hours into a run. `images` are those that have a file."""
    if isinstance(model, TrainedModel):
        model.require_features(questions)
    elif isinstance(model, PretrainedModel) and model.stores:
        model.stores["region"].require(questions["image_id"].unique())
    elif missing := sorted(set(questions["image_id"]) - set(images)):
        raise InputError(
            f"the study's images folder has no file for image {some(missing)}, and the model reads "
            "images. Add them, or set extract.answer=gaze if only questions without gaze lack one."
        )


def try_loading(
    choice: ModelChoice, checkpoint: CheckpointSettings, generation: GenerationSettings
) -> Capabilities:
    """Load a model that will not be trained, as far as that needs no converted features."""
    if choice.origin == "checkpoint":
        return read_checkpoint(checkpoint, list(choice.features))[0].capabilities
    if choice.origin == "another study":
        return load_network(Path(choice.name).expanduser()).capabilities
    return load_chosen(choice, generation)[0].capabilities
