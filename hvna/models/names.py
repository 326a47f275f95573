"""What `model.name` means. Free of torch, so that early stages can ask."""

from difflib import get_close_matches
from pathlib import Path

from hvna.core.errors import InputError

TRAINED_HERE = ("mcan",)


def resolve_name(name: str, preset_name: str) -> str:
    name = preset_name if name == "auto" else name
    if name in TRAINED_HERE or "/" in name or model_folder(name):
        return name
    close = get_close_matches(name.lower(), ("auto", *TRAINED_HERE), n=1)
    raise InputError(
        f"params.yaml: model.name: there is no model '{name}'. "
        + (f"Did you mean '{close[0]}'? " if close else "")
        + f"Use auto, {', '.join(TRAINED_HERE)}, a hub id such as Salesforce/blip-vqa-base, "
        "or a model's folder."
    )


def model_folder(name: str) -> Path | None:
    """The folder that a pretrained model's name points at, if it is not a hub id."""
    folder = Path(name).expanduser()
    return folder if name not in TRAINED_HERE and folder.is_dir() else None
