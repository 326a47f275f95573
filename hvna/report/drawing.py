"""The look of every figure, saving one, and maps drawn over their images."""

import textwrap
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from hvna.attention import Attention
from hvna.io import replacing, say

FORMATS = (".png", ".pdf", ".svg")
# Okabe and Ito's colours and viridis stay apart under every common colour blindness.
MODEL, HUMAN, BASELINE = "#0072B2", "#D55E00", "#6B7280"
SERIES = (MODEL, HUMAN, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
HEAT = mpl.colormaps["viridis"]
_MARK = "Drawn by hvna"
_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "IPAexGothic",
    "PingFang SC",
    "Microsoft YaHei",
    "Arial Unicode MS",
)

_OPACITY = 0.58
DIMMED = 0.15  # of its brightness, what an unattended pixel keeps


@cache
def _settings() -> dict[Any, Any]:
    installed = [name for name in _WIDER_FONTS if name in fontManager.get_font_names()]
    return {
        "font.family": ["DejaVu Sans", *installed],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
        "svg.hashsalt": "hvna",
    }


def styled() -> Any:
    """A context, or a decorator, under which to make or save a figure."""
    return mpl.rc_context(_settings())


def save_figure(figure: Figure, path: Path) -> None:
    """The same bytes every time, so that DVC sees no change."""
    form = path.suffix.lower().lstrip(".")
    by_format: dict[str, dict[str, Any]] = {
        "png": {"Software": _MARK},
        "pdf": {"Creator": _MARK, "CreationDate": None},
        "svg": {"Creator": _MARK, "Date": None},
    }
    with styled(), replacing(path) as scratch, warnings.catch_warnings(record=True) as caught:
        figure.savefig(scratch, format=form, dpi=300, metadata=by_format[form])
    if any("missing from font" in str(warning.message) for warning in caught):
        say(f"No installed font has some letters of {path.name}; see docs/report.md, under Fonts.")


def is_our_figure(path: Path) -> bool:
    return path.is_file() and _MARK.encode() in path.read_bytes()


def _shares(attention: ArrayLike, size: tuple[int, int]) -> NDArray[Any]:
    """[height, width] from 0 to 1. Cells stay blocks, since smoothing would invent detail."""
    values = np.asarray(attention, np.float32)
    if values.ndim != 2 or not np.isfinite(values).all() or values.min() < 0:
        raise ValueError("a map must have shape [H, W] and finite values of 0 or more")
    scaled = Image.fromarray(values / (values.max() or 1))
    return np.asarray(scaled.resize(size, Image.Resampling.NEAREST))


def heat(attention: ArrayLike, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(HEAT(_shares(attention, size), bytes=True)[..., :3])


def overlay(image: Image.Image, attention: ArrayLike) -> Image.Image:
    """The map's colours, from 0 to its maximum, over the image in grey."""
    return Image.blend(image.convert("L").convert("RGB"), heat(attention, image.size), _OPACITY)


def masked(image: Image.Image, attention: ArrayLike) -> Image.Image:
    """The image, as bright as it is attended to."""
    light = DIMMED + (1 - DIMMED) * _shares(attention, image.size)[..., None]
    return Image.fromarray((np.asarray(image.convert("RGB")) * light).astype(np.uint8))


def explanation(
    image: Image.Image, rendered: ArrayLike, attention: Attention, answer: str, caption: str
) -> Figure:
    has_words = bool(attention.word_weights.any())  # SAN does not attend to words
    with styled():
        height = np.clip(3.4 * image.height / image.width, 0.15 * len(attention.words), 8)
        figure = Figure((9 if has_words else 7, float(height) + 1.1))
        axes = figure.subplots(1, 2 + has_words, width_ratios=[3, 3, 1.2][: 2 + has_words])
        for axis, panel in zip(axes, (image, overlay(image, rendered)), strict=False):
            axis.imshow(panel)
            axis.set_axis_off()
        if has_words:
            axes[2].barh(range(len(attention.words)), attention.word_weights, color=MODEL)
            axes[2].set_yticks(range(len(attention.words)), [word[:24] for word in attention.words])
            axes[2].invert_yaxis()
            axes[2].set_xlabel("word weight")
        figure.suptitle(textwrap.fill(" ".join(attention.words), 100) + f"\nAnswer: {answer}")
        figure.supxlabel(caption, fontsize=7)
    return figure


def four_panels(
    rows: Sequence[tuple[str, Image.Image | None, ArrayLike, ArrayLike]],
    gaze: str,
    is_fitted: bool = False,
) -> Figure:
    """The thesis's panels for each caption, image, human map and machine map; two with no image."""
    shapes = [min(1.4, image.height / image.width) if image else 1.0 for _, image, _, _ in rows]
    heights = [0.5 + 1.65 * shape for shape in shapes]
    with styled():
        figure = Figure((7, sum(heights) + 0.2))
        parts = figure.subfigures(len(rows), height_ratios=heights, squeeze=False)[:, 0]
        for part, (caption, image, human, machine) in zip(parts, rows, strict=True):
            maps = {gaze: human, "fitted readout" if is_fitted else "machine attention": machine}
            panels = {name: heat(one, (224, 224)) for name, one in maps.items()}
            if image:
                overlays = {name: overlay(image, one) for name, one in maps.items()}
                panels = {"image": image, **overlays, "masked image": masked(image, machine)}
            part.suptitle(textwrap.fill(caption, 110, max_lines=2, placeholder=" …"), fontsize=8)
            for axis, (name, picture) in zip(
                part.subplots(1, len(panels)), panels.items(), strict=True
            ):
                axis.imshow(picture, interpolation="none")
                axis.set(xticks=[], yticks=[], frame_on=False)
                axis.set_xlabel(name, fontsize=7)
                axis.set_anchor("N")
    return figure
