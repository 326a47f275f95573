"""The files outside a study's plain folders that a run reads."""

from pathlib import Path

from hvna.core.errors import InputError
from hvna.core.params import Params, Study, raw_folder
from hvna.features.readers import computed_from_images
from hvna.hub import model_folder
from hvna.models.names import TRAINED_HERE, resolve_name


def model_files(params: Params, study: Study) -> dict[str, Path]:
    """The files and folders that the model is made from, by the param that names each."""
    name = resolve_name(params.model.name, study.model)
    checkpoint = params.checkpoint
    files = {
        "model.glove": params.model.glove,
        "checkpoint.path": checkpoint.path,
        "checkpoint.vocabulary": checkpoint.vocabulary,
        "checkpoint.answers": checkpoint.answers,
    }
    given = {param: path.expanduser() for param, path in files.items() if path}
    if name not in TRAINED_HERE:
        for key, used in {
            "checkpoint.path": checkpoint.path,
            "extract.source": params.extract.source != "auto",
            "probe.sweep": params.probe.sweep,
            "probe.faithfulness": params.probe.faithfulness,
        }.items():
            if used:
                raise InputError(
                    f"params.yaml: {key} is for MCAN. Unset it, or set model.name=mcan."
                )
        return {"model.name": folder} if (folder := model_folder(name)) else {}
    for param, path in given.items():
        if not path.exists():
            raise InputError(f"params.yaml: {param}: {path} does not exist. Correct the path.")
    return given


def feature_files(params: Params, study: Study) -> dict[str, Path]:
    """The folders that features come from. Images count only if features are computed from them."""
    folder, settings = raw_folder(params, study, "features"), study.features
    if not computed_from_images(folder, settings):
        return {"features": folder}
    extractors = {
        "backbone": model_folder(settings.backbone),
        "detector": model_folder(settings.detector),
    }
    local = {name: folder for name, folder in extractors.items() if folder}
    return {"images": raw_folder(params, study, "images"), **local}
