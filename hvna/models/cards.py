"""What is known of a pretrained model's training data. Its accuracy is read beside this."""

import re
from pathlib import Path

import yaml

from hvna.core.files import read_text
from hvna.hub import Pretrained

_GAZE_SOURCES = re.compile(r"\b(?:VQA ?v?2|GQA|Visual ?Genome|COCO|ChartQA)\b", re.IGNORECASE)
# From configs/vqa.yaml in salesforce/BLIP; the card does not say.
_BLIP = "BLIP's published recipe trains on VQA v2 train and val and on Visual Genome."


def describe_training_data(found: Pretrained) -> str:
    from huggingface_hub.repocard import metadata_load

    try:
        card: Path = found.file("README.md")
        listed = (metadata_load(card) or {}).get("datasets") or []
        mentioned = _GAZE_SOURCES.findall(read_text(card))
        names = dict.fromkeys(
            map(str, ([listed] if isinstance(listed, str) else listed) + mentioned)
        )
        said = f"Its model card names {', '.join(names) or 'no training data'}."
    except (OSError, ValueError, yaml.YAMLError):
        said = "It has no model card to check."
    if found.base:
        return f"{said} Of its base: {describe_training_data(found.base)}"
    return f"{said} {_BLIP}" if found.architecture.startswith("Blip") else said
