"""VQA-HAT (Das et al. 2016): maps made by sharpening a blurred image with the mouse."""

import re
from pathlib import Path

from hvna.data.gaze.map_files import MapFolder, find_folder
from hvna.data.gaze.settings import GazeSettings
from hvna.io import InputError, files_under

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
