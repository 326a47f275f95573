"""Which questions a model answers, and how its attention is read."""

from typing import Literal

from pydantic import Field, PositiveInt

from hvna.models.settings import GenerationSettings


class ExtractSettings(GenerationSettings):
    answer: Literal["auto", "all", "gaze"] = "auto"
    """Whether the whole evaluation split is answered, or only the questions with gaze. `auto` is
    `all`, unless the model is a slow one and many questions have no gaze."""
    source: str = "auto"
    """The method: one of `catalogue.METHODS`, or `auto` for the model's default."""
    layer: PositiveInt | Literal["auto", "last", "mean"] = "auto"
    """Counted from 1. `auto` is the model's default."""
    head: PositiveInt | Literal["mean"] = "mean"
    """Counted from 1."""
    neutral: str = Field(default="What is in the image?", pattern=r"\S")
    """The question whose attention `contrast` and `influence` divide by."""
    windows: int = Field(default=6, ge=2, le=32)
    """`occlusion` hides each window of a grid with this many a side."""
