"""AiR-D's gaze maps (Chen, Jiang, Yang and Zhao 2020): the whole image squeezed to a square."""

from pathlib import Path

from hvna.core.errors import InputError, some
from hvna.core.files import files_under
from hvna.core.params import GazeSettings
from hvna.gaze.map_files import MapFolder


def open_air_d(folder: Path, settings: GazeSettings) -> MapFolder:
    """`settings.maps` names the set: `fixmaps`, `fixmaps_corr`, `fixmaps_incorr_1s` and so on."""
    sets = sorted({path.parent for path in files_under(folder)})
    found = [path for path in sets if path.name == settings.maps]
    if len(found) > 1:
        raise InputError(f"{folder} holds {some(found)}; only one can be used. Remove the others.")
    if not found:
        others = f" It has {some((path.name for path in sets), 12)}." if sets else ""
        raise InputError(
            f"{folder} has no folder {settings.maps}.{others} "
            "Unpack AiR-D's saliency maps there, or change gaze.maps in the study's preset."
        )
    return MapFolder(found[0])
