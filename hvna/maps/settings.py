"""How maps are rendered and resized."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from hvna.config import Settings

MAX_MAP_SIZE = 1024

ResizeMethod = Literal["area", "bilinear"]
MapSize = Annotated[int, Field(ge=2, le=MAX_MAP_SIZE)]


class RemapSettings(Settings):
    size: MapSize = 112
    """Cells a side of the rendered maps."""
    kernel: Literal["box", "gaussian"] = "box"
    """The shape that a region gets. Cells are always boxes."""
    fill: Literal["add", "spread"] = "add"
    """Whether a region's weight is added at every point of its box, or spread over it."""
    sigma: PositiveFloat = 40.0
    """Of the Gaussian kernel, in the image's pixels."""
    threshold: float = Field(default=0.001, ge=0, le=1)
    """The Gaussian kernel drops regions that weigh less."""


class ResizeSettings(Settings):
    size: MapSize = 14
    """Cells a side at which uncalibrated maps are compared."""
    method: ResizeMethod = "area"
    """`area` keeps each map's sum, and `bilinear` is as in VQA-MHUG's script."""
