"""A few images with their gaze, since some mistakes of frame show only to the eye."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hvna.data.gaze.source import Gaze
from hvna.data.images import load_rgb
from hvna.report.drawing import HUMAN, overlay, save_figure, styled

_COLUMNS, _PANELS = 3, 6
_SIDE = 640  # pixels


def choose_examples(questions: pd.DataFrame) -> pd.DataFrame:
    """Questions on different images, from all through the study."""
    distinct = questions.drop_duplicates("image_id")
    return distinct.iloc[np.unique(np.linspace(0, len(distinct) - 1, _PANELS).astype(int))]


def draw_gaze(questions: pd.DataFrame, gaze: Gaze, files: Mapping[str, Path], out: Path) -> None:
    """`gaze` is of `questions`, in their order."""
    with styled():
        rows = -(-len(questions) // _COLUMNS)
        figure = Figure((7, 0.3 + 2.1 * rows))
        for place, (_, asked) in enumerate(questions.iterrows()):
            image = load_rgb(files[asked["image_id"]])
            image.thumbnail((_SIDE, _SIDE))
            axis = figure.add_subplot(rows, _COLUMNS, place + 1)
            axis.set_axis_off()
            title = f"{asked['question_id']}: {asked['question']}"
            axis.set_title(textwrap.fill(title, 44, max_lines=2, placeholder=" …"), fontsize=6)
            extent = (0, image.width, image.height, 0)
            if gaze.fixations is None:
                axis.imshow(overlay(image, gaze.maps.values[place]), extent=extent)
                continue
            axis.imshow(image, extent=extent)
            own = gaze.fixations[gaze.fixations["question_id"] == asked["question_id"]]
            x, y = (own[["x", "y"]].to_numpy() * image.size).T
            axis.scatter(x, y, 5, HUMAN, alpha=0.7, edgecolors="white", linewidths=0.2)
        kind = "Simulated gaze" if gaze.maps.metadata.get("simulated") else "Gaze"
        figure.suptitle(f"{kind} as hvna read it. It should lie on what the question asks about.")
    save_figure(figure, out)
