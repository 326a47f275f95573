"""From a model's folder to something that answers."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.params import ExtractParams
from hvna.core.store import Notes
from hvna.datasets.images import Images
from hvna.hub import Pretrained
from hvna.models.answering import Answerer
from hvna.models.checkpoint import load_trained, read_record
from hvna.models.names import PRETRAINED, TRAINED_HERE, resolve_source


def open_model(
    folder: Path,
    features: Path,
    image_folder: Path,
    images: Images,
    questions: pd.DataFrame,
    reading: ExtractParams,
) -> tuple[Answerer, Notes]:
    """The model saved in `folder`, ready for `questions`, and what its results should record."""
    about = read_record(folder)["about"]
    if about["name"] in TRAINED_HERE:
        reading = resolve_source(about["name"], reading)
        used = reading.model_dump(include={"answer", "source", "layer", "head"})
        model = replace(load_trained(folder, features), reading=reading)
        return model, {"model": about, "extract": used, "versions": _versions()}
    files = {image_id: image_folder / info.file for image_id, info in images.items() if info.file}
    if missing := sorted(set(questions["image_id"]) - files.keys()):
        raise InputError(
            f"{image_folder} has no file for image {some(missing)}, and {about['name']} reads "
            "images. Add them, or set extract.answer=gaze if only questions without gaze lack one."
        )
    found = Pretrained.find("model.name", about["name"], PRETRAINED, about["revision"])
    from hvna.models.pretrained.model import PretrainedModel  # transformers is optional, and slow

    pretrained = PretrainedModel(found, files, reading)
    about |= {"family": pretrained.family, "dtype": reading.dtype}
    if found.base:
        about["base"] = {"name": found.base.name, "revision": found.base.revision}
    return pretrained, {
        "model": about,
        "extract": pretrained.reading.model_dump(),
        "versions": _versions("transformers"),
    }


def _versions(*more: str) -> dict[str, str]:
    return {name: version(name) for name in ("torch", *more)}
