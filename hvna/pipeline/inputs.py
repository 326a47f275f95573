"""The start of a run: fixing each stage's settings, and listing all that it reads from outside."""

import json
import re
import time
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from hvna.analysis.settings import ProbeSettings
from hvna.data.features.convert import computed_from_images
from hvna.data.features.settings import FeatureSettings
from hvna.data.public.studies import STUDIES
from hvna.hub import model_folder
from hvna.io import (
    InputError,
    content_hash,
    files_under,
    progress,
    read_json,
    replacing,
    say,
    some,
    write_json,
)
from hvna.methods.settings import ExtractSettings
from hvna.models.choice import ModelChoice, choose_model, model_files, refuse_unused
from hvna.models.settings import EncodingSettings, GenerationSettings
from hvna.pipeline.paths import HASHES, MANIFESTS, SETTINGS
from hvna.pipeline.settings import Params, Study, plan_holdout, plan_training, raw_folder
from hvna.pipeline.stage import WORKSPACE, outputs_of, pipeline, stamp_inputs
from hvna.store import Metadata
from hvna.training.settings import OF_ADAPTERS, PriorSettings

# File times are coarse, so a file this fresh could change again without its times moving.
_SETTLED_SECONDS = 2
_WHOSE = "study.json"
_MODEL = (
    r"(model|adapter_config)\.json|(weights|predictor|adapter_model)\.safetensors|priors\.parquet"
)
# The names that stages give, or once gave, to the files in each of their folders.
OUTPUTS = {
    "data/split": r"(training|supervised|teaching|evaluation|scored)\.parquet|notes\.json",
    "data/gaze": r"(maps|slices|viewer_maps)\.npz|(fixations|words|areas)\.parquet",
    "data/features": r"images\.json|index\.parquet|shard-\d+\.npz",
    "data/targets": r"(train|finetune|adapt|priors)\.parquet",
    "data/base_model": _MODEL,
    "data/adapter": rf"{_MODEL}|curves\.csv",
    "data/model": _MODEL,
    "data/encodings": r"images\.json|[0-9a-f]{24}\.npz",
    "data/remapped": r"(machine|uniform)\.npz",
    "data/resized": r"(machine|uniform|human)\.npz",
    "reports/figures": r"(scores|distribution|examples|iou|sweep|faithfulness"
    r"|(accuracy_per|training|(information_gain|cc|rho)_by)_\w+)\.(png|pdf|tex)",
}


def prepare_run(params: Params, study: Study) -> None:
    _refuse_foreign_files()
    model, raw = choose_for_run(params, study), raw_folder(params, study)
    parts = {part: {part: raw / part} for part in ("questions", "images", "gaze")}
    parts["areas"] = {"areas": raw / "areas.csv"}
    parts["model"] = files_of_model(model, params)
    parts["features"] = _feature_files(raw, study.features, model)
    parts["priors"] = {"prior.path": params.prior.path.expanduser()} if params.prior.path else {}
    handed_on = _handed_on(params.study) if not raw.exists() else {}
    if handed_on:
        say(f"{raw} is not here, so this run can only use the results that were pulled.")
    elif params.study in STUDIES and not (raw / "questions").exists():
        raise InputError(f"{raw} has no study yet. Get it with `hvna download {params.study}`.")
    stamp_inputs(parts)
    hasher = Hasher(HASHES)
    with replacing(MANIFESTS) as scratch:
        write_json(scratch / _WHOSE, params.study)
        for name, paths in parts.items():
            manifest = {label: hasher.manifest(path) for label, path in paths.items()}
            write_json(scratch / f"{name}.json", handed_on.get(name, manifest))
    hasher.save()
    # Stages read these copies, so an edit during the run cannot part a result from its key.
    with replacing(SETTINGS) as scratch:
        files = stage_settings(params, study, model)
        files[WORKSPACE.stem] = {"raw_folder": raw, "compute": params.compute}
        for name, settings in files.items():
            write_json(scratch / f"{name}.json", to_jsonable_python(settings))


def _handed_on(study: str) -> dict[str, Metadata]:
    """The manifests of its raw data as its owner's run listed them, if `dvc pull` brought those."""
    if not (MANIFESTS / _WHOSE).exists() or read_json(MANIFESTS / _WHOSE, str) != study:
        return {}
    parts = ("questions", "images", "gaze", "areas", "features")
    found = {name: read_json(MANIFESTS / f"{name}.json", Metadata) for name in parts}
    return found if found["questions"]["questions"] else {}


def stage_settings(params: Params, study: Study, model: ModelChoice) -> dict[str, dict[str, Any]]:
    """The arguments of each stage's `main`. They are resolved, so that `auto` and what it means
    share a cache."""
    plan = plan_training(model.network, params, study) if model.network else None
    kinds, bf16 = list(model.features), params.compute.bf16
    adapts = model.can_be_adapted and params.supervision.mode != "none"
    generation = params.extract.model_dump(include=set(GenerationSettings.model_fields))
    return {
        "questions": {"settings": study.questions, "for_training": model.is_trained_now},
        "split": {
            "gaze": study.gaze,
            "features": study.features,
            "holdout": plan_holdout(params, study),
            "answers_all": params.extract.answer != "gaze",
        },
        "gaze": {
            "settings": study.gaze,
            "size": params.remap.size,
            "resizing": params.resize,
            "questions": study.questions,
        },
        "convert": {"wanted": model.features, "settings": study.features},
        "targets": {
            "kinds": kinds,
            "settings": params.supervision.for_adapter() if adapts else params.supervision,
            "prior": PriorSettings(source=params.prior.source, path=params.prior.path),
            "gaze": study.gaze,
            "features": study.features,
        },
        "train": {"model": model, "plan": plan, "checkpoint": params.checkpoint},
        "finetune": {"plan": plan},
        "encode": {
            "settings": params.extract.model_dump(include=set(EncodingSettings.model_fields)),
            "for_supervision": adapts,
        },
        "adapt": (
            {"generation": generation, "seed": params.seed, "max_steps": study.train.max_steps}
            if adapts
            else {"generation": None, "seed": 0, "max_steps": None}
        ),
        "question_only": {
            "max_answers": plan.train.max_answers if plan and model.is_trained_now else None
        },
        "extract": {"settings": params.extract, "bf16": bf16},
        "remap": {"settings": params.remap},
        "resize": {"settings": params.resize},
        "probe": {
            "settings": params.probe,
            "extraction": params.extract,
            "rendering": params.remap,
            "bf16": bf16,
        },
        "score": {
            "study": params.study,
            "note": study.note,
            "settings": params.score,
            "grading": study.accuracy,
        },
        "report": {},
    }


def choose_for_run(params: Params, study: Study) -> ModelChoice:
    """The run's model. Settings that it cannot follow are refused now, and not after training."""
    model = choose_model(params.model, study.model, params.checkpoint)
    in_use = {
        "checkpoint.path": params.checkpoint.path is not None,
        "prior.source": params.prior.source != "none",
        "supervision.mode": params.supervision.mode != "none",
        "supervision.extend": params.supervision.extend and params.supervision.mode != "none",
    }
    refuse_unused(model, params.supervision.mode, [key for key, used in in_use.items() if used])
    changed = params.supervision.model_dump(include=OF_ADAPTERS, exclude_defaults=True)
    if changed and model.network and params.supervision.mode != "none":
        raise InputError(
            f"params.yaml: supervision.{next(iter(changed))} is for pretrained models. Restore it."
        )
    if params.prior.path and not params.prior.path.expanduser().is_dir():
        raise InputError(f"params.yaml: prior.path: {params.prior.path} is not a folder.")
    if _is_an_output(Path(model.name).expanduser()):
        raise InputError(
            f"params.yaml: model.name: {model.name} is this study's own output, which a run "
            "replaces. Copy it to another folder first."
        )
    if params.probe.faithfulness and params.extract.source == "readout":
        raise InputError("probe.faithfulness needs the model's own map, and a readout is fitted.")
    is_default = params.extract == ExtractSettings() and params.probe == ProbeSettings()
    if model.is_trained_now and not is_default:
        # Imported here, since torch is slow to load.
        from hvna.analysis.probes import refuse_unserved
        from hvna.methods.catalogue import resolve_method
        from hvna.models.trained import planned_capabilities

        planned = planned_capabilities(plan_training(model.name, params, study).network)
        resolve_method(planned, params.extract)
        refuse_unserved(planned, params.probe)
    return model


def files_of_model(model: ModelChoice, params: Params) -> dict[str, Path]:
    files = model_files(model, params.model, params.checkpoint)
    return {label: path for label, path in files.items() if not _is_an_output(path)}


def _is_an_output(path: Path) -> bool:
    outputs = outputs_of(pipeline()["stages"])
    return any(path.resolve().is_relative_to(Path(output).resolve()) for output in outputs)


def _feature_files(raw: Path, settings: FeatureSettings, model: ModelChoice) -> dict[str, Path]:
    """The folders that features come from. Images count only if features are computed from them."""
    files = {"features": raw / "features"}
    if computed_from_images(raw / "features", settings) or any(model.features.values()):
        files["images"] = raw / "images"
        for name in (settings.backbone, settings.detector):
            if folder := model_folder(name):
                files[name] = folder
    return files


def _refuse_foreign_files() -> None:
    """DVC empties a stage's folder before it runs the stage."""
    foreign = [
        path
        for folder, names in OUTPUTS.items()
        for path in files_under(Path(folder))
        if not re.fullmatch(names, path.name)
    ]
    if foreign:
        raise InputError(
            f"hvna did not write {some(foreign)}, and this run would delete that. Move it; a "
            "study's own data goes in data/raw/<study>/."
        )


class Hasher:
    """Content hashes, since DVC cannot see through links. Each is remembered until its file's size
    or times change."""

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        try:
            self._known: dict[str, list[str]] = json.loads(memory.read_bytes())
        except (FileNotFoundError, ValueError):
            self._known = {}

    def manifest(self, folder: Path) -> dict[str, str]:
        """Relative path to SHA-256, for a folder or a lone file; empty if it is absent."""
        if folder.is_file():
            return {folder.name: self._hash(folder)}
        paths = progress(files_under(folder), f"Checking {folder.name}")
        return {path.relative_to(folder).as_posix(): self._hash(path) for path in paths}

    def _hash(self, path: Path) -> str:
        stat = path.stat()
        # The change time catches edits by tools that restore the modification time.
        stamp = f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        known = self._known.get(str(path))
        if known and known[0] == stamp:
            return known[1]
        settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
        digest = content_hash(path)
        if settled:
            self._known[str(path)] = [stamp, digest]
        return digest

    def save(self) -> None:
        write_json(self._memory, self._known)
