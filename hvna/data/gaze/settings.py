"""What a study says of its gaze files, in a preset or on the command line."""

import re
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from hvna.config import Settings, parse_yaml, validated
from hvna.io import InputError

FixationColumn = Literal[
    "question_id",
    "image",
    "viewer",
    "x",
    "y",
    "duration",
    "start",
    "correct",
    "event",
    "eye",
    "valid",
    "fixation_id",
]
TimeUnit = Literal["s", "ms", "us", "ns"]


class GazeSettings(Settings):
    """What is None is taken from the files, where they say it."""

    format: str
    """One of `formats.FORMATS`."""
    subset: str = ""
    """Which of a published data set's folders or conditions is read."""
    files: str | None = None
    """A pattern for paths that hold ids, such as `rec_{viewer}_fix_{question_id}.tsv`."""
    columns: dict[FixationColumn, str] = Field(default_factory=dict)
    """The table's own titles for hvna's columns."""
    units: Literal["pixels", "fractions"] | None = None
    """Of x and y."""
    origin: Literal["top_left", "bottom_left", "centre"] | None = None
    """Where x and y are 0."""
    time_unit: TimeUnit | None = None
    """Of starts and durations."""
    screen: tuple[PositiveInt, PositiveInt] | None = None
    """Its width and height in pixels, if positions are on the screen and not on the image."""
    shown: Literal["centred", "fitted", "stretched"] | None = None
    """How each image was placed on that screen."""
    blur: PositiveFloat | None = None
    """Sigma of each fixation's Gaussian, in the image's pixels."""
    blur_degrees: PositiveFloat | None = None
    """The same in degrees of visual angle."""
    pixels_per_degree: PositiveFloat | None = None
    """Of the screen, for `blur_degrees`."""
    check_frame: bool = True
    """Whether to refuse positions or a blur that are plainly wrong."""

    @field_validator("screen", mode="before")
    @classmethod
    def _split_screen(cls, value: object) -> object:
        return re.split(r"\s*[x,]\s*", value) if isinstance(value, str) else value

    @field_validator("origin", "shown", "time_unit", mode="before")
    @classmethod
    def _respell(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = re.sub("[- ]", "_", value.casefold()).replace("μ", "u")
        return {"center": "centre", "centered": "centred"}.get(text, text)

    @field_validator("files")
    @classmethod
    def _known_fields(cls, pattern: str | None) -> str | None:
        fields = re.findall(r"{(.*?)}", pattern or "")
        if len(fields) > len({*fields} & {"viewer", "question_id", "image"}):
            raise ValueError(
                "use {viewer}, {question_id} and {image} once each, and * for the rest."
            )
        return pattern

    @model_validator(mode="after")
    def _pairs_are_whole(self) -> Self:
        if self.screen and not self.shown:
            raise ValueError("screen needs shown too: centred, fitted or stretched.")
        if (self.blur_degrees is None) != (self.pixels_per_degree is None):
            raise ValueError("set both blur_degrees and pixels_per_degree, or neither.")
        if self.blur and self.blur_degrees:
            raise ValueError("set blur or blur_degrees, and make the other null.")
        return self


def gaze_from_options(form: str, overrides: Iterable[str]) -> GazeSettings:
    """From `gaze.KEY=VALUE`, where the value may be bare text, since titles and patterns are."""
    values: dict[str, Any] = {"format": form, "columns": {}}
    for override in overrides:
        target, has_value, text = override.partition("=")
        section, _, key = target.strip().partition(".")
        if section != "gaze" or not key or not has_value:
            raise InputError(f"{override!r} is not gaze.KEY=VALUE, or for --column OURS=YOURS.")
        bare = re.sub(r"""^(['"])(.*)\1$""", r"\2", text.strip())
        if key.startswith("columns."):
            values["columns"][key.removeprefix("columns.")] = bare
        else:
            value = bare if key in ("files", "subset") else parse_yaml(text, override)
            is_mapping = key == "columns" and isinstance(value, dict)
            values[key] = values["columns"] | value if is_mapping else value
    return validated(values, GazeSettings, "gaze")
