"""What `model.name` means. Free of torch, so that a run's first stage can ask."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hvna.config import Settings
from hvna.data.features.settings import FROM_IMAGES, FeatureKind
from hvna.hub import adapter_base, model_folder
from hvna.io import InputError, read_json
from hvna.models.info import RECORD, ModelInfo, origin_of_features, read_info
from hvna.models.settings import CheckpointSettings, ModelSettings
from hvna.models.user_code import files_of_user_model, is_user_model

_NETWORKS = ("mcan", "san")


class ModelChoice(Settings):
    name: str
    """As in `model.name`, but never `auto`."""
    origin: Literal["training", "checkpoint", "another study", "pretrained", "user"]
    """Where its weights come from. Only this package asks."""
    revision: str | None = None
    """The hub's commit, if the name came from a folder that pins one."""
    features: dict[FeatureKind, str | None] = Field(default_factory=dict)
    """The kinds that it reads, each with how it must be computed from images, if it must."""

    @property
    def is_trained_now(self) -> bool:
        return self.origin == "training"

    @property
    def can_be_adapted(self) -> bool:
        return self.origin == "pretrained" and not self.features

    @property
    def network(self) -> str | None:
        """The preset's section that has its sizes and recipe."""
        return self.name if self.origin in ("training", "checkpoint") else None


def choose_model(
    model: ModelSettings, presets_model: str, checkpoint: CheckpointSettings
) -> ModelChoice:
    name = presets_model if model.name == "auto" else model.name
    if name not in _NETWORKS:
        return choose_existing(name, "params.yaml: model.name")
    kinds: Sequence[FeatureKind] = (
        ("region", "grid") if model.feature == "both" else (model.feature,)
    )
    return ModelChoice(
        name=name,
        origin="checkpoint" if checkpoint.path else "training",
        features=dict.fromkeys(kinds),
    )


def choose_existing(name: str, setting: str) -> ModelChoice:
    """A model that needs no training. `setting` is where its name was given, for messages."""
    if name in (*_NETWORKS, "auto"):
        raise InputError(f"{setting}: {name} names no weights. Give a folder such as data/model.")
    folder = model_folder(name)
    if folder and (folder / RECORD).exists() and not is_our_adapter(folder):
        return _choose_saved(name, read_info(folder))
    if is_user_model(name) and not folder:
        return ModelChoice(name=name, origin="user")
    if folder or ("/" in name and not name.endswith(".py")):
        kinds: list[FeatureKind] = ["region"] if _is_lxmert(name, folder) else []
        return ModelChoice(name=name, origin="pretrained", features=dict.fromkeys(kinds))
    close = get_close_matches(name.lower(), ("auto", *_NETWORKS), n=1)
    raise InputError(
        f"{setting}: there is no model '{name}'. "
        + (f"Did you mean '{close[0]}'? " if close else "")
        + f"Use auto, {', '.join(_NETWORKS)}, a hub id such as Salesforce/blip-vqa-base, "
        "a model's folder, or your own as my_module:build."
    )


def is_our_adapter(folder: Path) -> bool:
    return (folder / RECORD).exists() and adapter_base(folder) is not None


def _is_lxmert(name: str, folder: Path | None) -> bool:
    """A hub's model is told by its name, so that a run can start without the network."""
    if folder and (folder / "config.json").is_file():
        return "lxmert" in str(read_json(folder / "config.json", dict[str, Any]).get("model_type"))
    return "lxmert" in name.lower()


def _choose_saved(name: str, info: ModelInfo) -> ModelChoice:
    if info.features is None:  # the folder only names a model
        named = choose_existing(info.name, f"{name}/{RECORD}")
        return named.model_copy(update={"revision": info.revision})
    origins = {kind: origin_of_features(features) for kind, features in info.features.items()}
    computed = {k: one if one.startswith(FROM_IMAGES) else None for k, one in origins.items()}
    return ModelChoice(name=name, origin="another study", features=computed)


def has_vision_encoder(folder: Path) -> bool:
    """Whether the model that a run recorded there has one that hvna can run on its own."""
    return choose_existing(str(folder), "model.name").can_be_adapted


def refuse_unused(choice: ModelChoice, supervision_mode: str, given: Collection[str]) -> None:
    """A setting that this model would ignore must not end up in a paper's methods.

    `given` has those of the optional settings that are in use.
    """
    only_for: dict[str, tuple[str, ...]] = dict.fromkeys(
        ("checkpoint.path", "prior.source"), ("mcan",)
    )
    only_for["supervision.extend"] = _NETWORKS
    if not choice.can_be_adapted:
        only_for["supervision.mode"] = _NETWORKS
    elif supervision_mode not in ("none", "finetune"):
        raise InputError("params.yaml: supervision.mode: for this model, use none or finetune.")
    for key, networks in only_for.items():
        if key in given and choice.network not in networks:
            raise InputError(
                f"params.yaml: {key} is for {' and '.join(map(str.upper, networks))}, in the study "
                f"that trains it. Unset it, or set model.name={networks[0]}."
            )
    is_in_training = supervision_mode in ("multitask", "gaze_only") or "prior.source" in given
    if choice.origin == "checkpoint" and is_in_training:
        raise InputError(
            "params.yaml: checkpoint.path takes the place of training. Use it with "
            "supervision.mode none or finetune, and with no prior."
        )


def model_files(
    choice: ModelChoice, model: ModelSettings, checkpoint: CheckpointSettings
) -> dict[str, Path]:
    """The files and folders that the model is made from, each under a label."""
    if choice.origin == "user":
        return {str(path): path for path in files_of_user_model(choice.name)}
    if choice.network is None:
        folder = model_folder(choice.name)
        base = adapter_base(folder) if folder else None
        folders = {"model.name": folder, "its base": model_folder(base) if base else None}
        return {label: path for label, path in folders.items() if path}
    files = {
        "model.glove": model.glove,
        "checkpoint.path": checkpoint.path,
        "checkpoint.vocabulary": checkpoint.vocabulary,
        "checkpoint.answers": checkpoint.answers,
    }
    given = {key: path.expanduser() for key, path in files.items() if path}
    for key, path in given.items():
        if not path.exists():
            raise InputError(f"params.yaml: {key}: {path} does not exist. Correct the path.")
    return given
