"""VQA-HAT (Das et al. 2016): maps made by sharpening a blurred image with the mouse."""

import re
from pathlib import Path

from hvna.core.errors import InputError
from hvna.core.files import files_under
from hvna.core.preset import GazeSettings
from hvna.gaze.map_files import MapFolder, find_folder

_NAME = re.compile(r"(?:.*/)?(?P<question_id>\d+)_(?P<viewer>\d+)\.\w+")


def open_hat(folder: Path, settings: GazeSettings) -> MapFolder:
    """`<v1 question id>_<n>.png`, where n counts one question's maps.

    With no subset, both splits' folders are read.
    """
    if not settings.subset and not files_under(folder):
        raise InputError(f"{folder} has no maps. Unpack vqahat_val.zip and vqahat_train.zip there.")
    if settings.subset:
        folder = find_folder(folder, settings.subset, f"Unpack {settings.subset}.zip there")
    return MapFolder(folder, _NAME, published=True)
