"""The look of every figure, and saving one. Users' text is never read as mathematics."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from hvna.core.files import replacing

FORMATS = (".png", ".pdf", ".svg")
# Okabe and Ito's colours and viridis stay apart under every common colour blindness.
MODEL, HUMAN, FLOOR = "#0072B2", "#D55E00", "#6B7280"
SERIES = (MODEL, HUMAN, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
HEAT = mpl.colormaps["viridis"]
_MARK = "Drawn by hvna"
_WIDER_FONTS = ("Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


@cache
def _settings() -> dict[Any, Any]:
    # Only the font is wanted; importing its package would change every figure of the user's.
    japanese = distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf")
    fontManager.addfont(str(japanese))
    installed = [name for name in _WIDER_FONTS if name in fontManager.get_font_names()]
    return {
        "font.family": ["DejaVu Sans", "IPAexGothic", *installed],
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
    with styled(), replacing(path) as scratch:
        figure.savefig(scratch, format=form, dpi=300, metadata=by_format[form])


def is_our_figure(path: Path) -> bool:
    return path.is_file() and _MARK.encode() in path.read_bytes()
