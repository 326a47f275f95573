"""What a run reads: its settings, and the files outside a study's plain folders."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hvna.core.errors import InputError
from hvna.core.files import replacing, write_json
from hvna.core.params import Params
from hvna.core.preset import Study, raw_folder
from hvna.features.readers import computed_from_images
from hvna.hub import adapter_base, model_folder
from hvna.models.names import TRAINED_HERE, resolve_name, resolve_source

# The settings that DVC keys each stage on, beside those that reach it through a manifest.
KEYS: dict[str, list[str]] = {
    "questions": ["params.checkpoint.path", "study.questions"],
    "split": ["study.gaze", "study.features"],
    "gaze": ["params.remap.size", "params.resize", "study.gaze"],
    "convert": ["params.model.feature", "study.features"],
    "targets": [
        "params.model.feature",
        "params.supervision",
        "params.prior.source",
        "params.prior.path",
        "study.gaze",
        "study.features",
    ],
    "train": ["params.model.feature", "params.checkpoint"],
    "finetune": [],
    "extract": ["params.extract", "params.compute.bf16"],
    "remap": ["params.remap"],
    "resize": ["params.resize"],
    "probe": ["params.probe", "params.remap"],
    "score": ["params.study", "params.score", "study.accuracy"],
    "report": [],
}


def fix_settings(folder: Path, params: Params, study: Study) -> None:
    """Stages read this copy, so an edit during the run cannot part a result from its key."""
    values: Any = {"params": params.model_dump(mode="json"), "study": study.model_dump(mode="json")}
    with replacing(folder) as scratch:
        write_json(scratch / "all.json", values)
        for stage, keys in KEYS.items():
            own = {key: reduce(getitem, key.split("."), values) for key in keys}
            write_json(scratch / f"{stage}.json", own)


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
    _refuse_unused(name, params)
    if name not in TRAINED_HERE:
        folder = model_folder(name)
        base = adapter_base(folder) if folder else None
        folders = {"model.name": folder, "its base": model_folder(base) if base else None}
        return {label: path for label, path in folders.items() if path}
    resolve_source(name, params.extract)
    if params.prior.path and not params.prior.path.expanduser().is_dir():
        raise InputError(f"params.yaml: prior.path: {params.prior.path} is not a folder.")
    for param, path in given.items():
        if not path.exists():
            raise InputError(f"params.yaml: {param}: {path} does not exist. Correct the path.")
    return given


def _refuse_unused(name: str, params: Params) -> None:
    """A setting that this model would ignore must not end up in a paper's methods."""
    mode, imported = params.supervision.mode, params.checkpoint.path is not None
    for key, used, models in (
        ("checkpoint.path", imported, ("mcan",)),
        ("prior.source", params.prior.source != "none", ("mcan",)),
        ("supervision.mode", mode != "none", TRAINED_HERE),
        ("probe.faithfulness", params.probe.faithfulness, TRAINED_HERE),
    ):
        if used and name not in models:
            raise InputError(
                f"params.yaml: {key} is for {' and '.join(map(str.upper, models))}. "
                f"Unset it, or set model.name={models[0]}."
            )
    if imported and (mode not in ("none", "finetune") or params.prior.source != "none"):
        raise InputError(
            "params.yaml: checkpoint.path takes the place of training. Use it with "
            "supervision.mode none or finetune, and with no prior."
        )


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
