"""VQA-HAT (Das et al. 2016): maps made by sharpening a blurred image with the mouse."""

from pathlib import Path

from hvna.core.params import GazeSettings
from hvna.gaze.map_files import MapFolder, find_folder


def open_hat(folder: Path, settings: GazeSettings) -> MapFolder:
    """`<v1 question id>_<n>.png`, where n counts one question's maps."""
    maps = find_folder(folder, settings.subset, f"Unpack {settings.subset}.zip there")
    return MapFolder(maps, r"(\d+)_(\d+)", grey=False)
