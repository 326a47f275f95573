"""What `model.name` means. Free of torch, so that early stages can ask."""

from difflib import get_close_matches

from hvna.core.errors import InputError
from hvna.hub import model_folder

TRAINED_HERE = ("mcan",)
PRETRAINED = ("BlipForQuestionAnswering",)  # architectures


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


def is_trained_here(name: str, preset_name: str) -> bool:
    """Whether the model is one of our networks, which read features and not images."""
    return resolve_name(name, preset_name) in TRAINED_HERE
