"""Human versus neural attention in visual question answering. docs/python.md has examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hvna.explain import Explanation, Model, load_model
    from hvna.io import InputError
    from hvna.models.base import (
        Answer,
        AttentionLayers,
        Capabilities,
        EncodedImage,
        InputImage,
        ModelOutput,
        Sample,
        VQAModel,
    )
    from hvna.score_arrays import score

__all__ = [
    "Answer",
    "AttentionLayers",
    "Capabilities",
    "EncodedImage",
    "Explanation",
    "InputError",
    "InputImage",
    "Model",
    "ModelOutput",
    "Sample",
    "VQAModel",
    "load_model",
    "score",
]
_MODULES = dict.fromkeys(__all__, "models.base")
_MODULES |= dict.fromkeys(("Explanation", "Model", "load_model"), "explain")
_MODULES |= {"InputError": "io", "score": "score_arrays"}


def __getattr__(name: str) -> Any:
    """Imports wait until a name is used, since every stage and command imports this package."""
    if name not in _MODULES:
        raise AttributeError(f"module 'hvna' has no attribute {name!r}")
    return getattr(import_module(f"hvna.{_MODULES[name]}"), name)
