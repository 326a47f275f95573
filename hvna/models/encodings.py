"""What a pretrained model's vision encoder made of the scored images, kept for later runs."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from hvna import compute
from hvna.io import estimating, progress, say
from hvna.models.base import InputImage
from hvna.store import map_arrays, write_arrays

MAX_BYTES = 10 * 10**9  # images past it are encoded whenever they are asked about
_KIND = "image encoding"


def _path(folder: Path, image_id: str) -> Path:
    return folder / f"{hashlib.sha256(image_id.encode()).hexdigest()[:24]}.npz"


def store_encodings(
    see: Callable[[InputImage], Mapping[str, Tensor]], files: Mapping[str, Path], folder: Path
) -> None:
    """Add this process's share of those that `folder` does not have yet."""
    own = sorted(files)[compute.rank() :: compute.size()]
    left = [image_id for image_id in own if not _path(folder, image_id).exists()]
    if len(left) < len(own):
        say(f"Resuming after {len(own) - len(left):,} of {len(own):,} images.")
    stored = sum(_path(folder, image_id).stat().st_size for image_id in set(own) - set(left))
    for image_id in progress(estimating(left, "Encoding"), "Encoding", len(left)):
        if stored > MAX_BYTES / compute.size():
            say(f"The encodings have reached {MAX_BYTES / 1e9:g} GB, so no more are stored.")
            break
        tensors = see(InputImage(image_id, files[image_id]))
        # NumPy has no bfloat16, and float32 holds it exactly.
        arrays = {
            name: (one.float() if one.dtype == torch.bfloat16 else one).cpu().numpy()
            for name, one in tensors.items()
        }
        write_arrays(path := _path(folder, image_id), _KIND, arrays)
        stored += path.stat().st_size
    compute.wait_for_all()


def load_encoding(folder: Path, image_id: str) -> dict[str, Tensor] | None:
    if not (path := _path(folder, image_id)).exists():
        return None
    return {name: torch.tensor(array) for name, array in map_arrays(path, _KIND)[0].items()}
