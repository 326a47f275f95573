"""Files saved by `torch.save`, read without running their code."""

import warnings
from pathlib import Path
from typing import Any

import torch

from hvna.core.errors import InputError


def load_tensors(path: Path) -> Any:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle can fail with any type of error
            raise InputError(
                f"{path} is cut off, or holds more than tensors and plain values, and hvna never "
                "runs a file's code. Download it again."
            ) from error
