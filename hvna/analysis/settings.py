"""How answers are graded and maps are scored, and which optional analyses run."""

from typing import Annotated, Literal

from pydantic import Field

from hvna.config import Settings

VqaRules = Literal["original", "current"]
Rules = VqaRules | Literal["exact", "relaxed"]


class AccuracySettings(Settings):
    rules: Rules = "current"
    """VQA's scorer before or since March 2021; for a user's own table, `exact` or `relaxed`."""


class ScoreSettings(Settings):
    iou_thresholds: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field(
        default=(0.1, 0.3, 0.5, 0.7, 0.9), min_length=1, max_length=20
    )
    """As shares of each map's maximum."""


class ProbeSettings(Settings):
    sweep: bool = False
    """Whether to score every method, layer and head."""
    faithfulness: bool = False
    """Whether to remove image tokens and see how far the answer's probability falls."""
    remove: float = Field(default=0.25, gt=0, lt=1)
    """The share of the tokens that is removed."""
