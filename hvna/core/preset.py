"""A study's preset: the keys of `studies/<name>.yaml`, and loading it with the params."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from hvna.core.errors import InputError
from hvna.core.params import Params
from hvna.core.settings import Holdout, Seed, Settings, load_settings, parse_yaml, validated

Loss = Literal["bce", "cross_entropy"]
QuestionColumn = Literal["question_id", "image", "question", "answer", "split", "type"]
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
VqaRules = Literal["original", "current"]
Rules = VqaRules | Literal["exact", "relaxed"]
Dropped = Annotated[float, Field(ge=0, lt=1)]


class DemoSettings(Settings):
    seed: Seed
    train_scenes: PositiveInt
    val_scenes: PositiveInt
    viewers: PositiveInt


class QuestionSettings(Settings):
    format: Literal["gqa", "vqa1", "vqa2", "table"]
    train: str = "train"
    eval: str = "val"
    holdout: float = Field(default=0.2, gt=0, lt=1)
    columns: dict[QuestionColumn, str] = Field(default_factory=dict)


class FeatureSettings(Settings):
    region: Literal["auto", "gqa_h5", "tsv", "npz"] = "auto"
    grid: Literal["auto", "gqa_h5", "npz", "pth", "vgg_h5"] = "auto"
    from_images: bool = False
    backbone: str = "microsoft/resnet-50"
    cells: Literal[7, 14] = 7
    detector: str = "facebook/detr-resnet-50"
    dtype: Literal["float16", "float32"] = "float16"


class GazeSettings(Settings):
    """What is None is taken from the files where they say it; docs/params.md has the rest."""

    format: Literal["air_d", "mhug", "hat", "table", "maps"]
    subset: str = ""
    files: str | None = None
    columns: dict[FixationColumn, str] = Field(default_factory=dict)
    units: Literal["pixels", "fractions"] | None = None
    origin: Literal["top_left", "bottom_left", "centre"] | None = None
    time_unit: TimeUnit | None = None
    screen: tuple[PositiveInt, PositiveInt] | None = None
    shown: Literal["centred", "fitted", "stretched"] | None = None
    blur: PositiveFloat | None = None
    blur_degrees: PositiveFloat | None = None
    pixels_per_degree: PositiveFloat | None = None
    check_frame: bool = True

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


class AccuracySettings(Settings):
    rules: Rules = "current"


class McanSettings(Settings):
    size: Literal["tiny", "small", "large"] = "small"
    box_features: bool = False
    dropout: Dropped = 0.1
    train: dict[str, Any] = Field(default_factory=dict)  # its departures from the preset's `train`


class SanSettings(Settings):
    layers: PositiveInt = 2
    word_width: PositiveInt = 512
    lstm_width: PositiveInt = 256
    lstm_layers: PositiveInt = 2
    attention_width: PositiveInt = 512
    normalise: bool = True
    initial_range: PositiveFloat | None = 0.08
    dropout: Dropped = 0.5
    train: dict[str, Any] = Field(default_factory=dict)


class TrainSettings(Settings):
    loss: Loss
    epochs: PositiveInt
    batch_size: PositiveInt = 64
    rate: PositiveFloat
    warmup_epochs: NonNegativeInt
    decay_after: tuple[PositiveInt, ...]
    max_words: PositiveInt
    max_answers: PositiveInt = 3129
    labels: Literal["soft", "majority"] = "soft"
    reduction: Literal["sum", "mean"] = "sum"
    betas: tuple[Dropped, Dropped] = (0.9, 0.98)
    step_decay: float = Field(default=1.0, gt=0, le=1)
    clip: PositiveFloat | None = None
    max_steps: PositiveInt | None = None


class SupervisionSettings(Settings):
    holdout: Holdout = None


class Study(Settings):
    model: str
    folder: Path | None = None
    demo: DemoSettings | None = None
    questions: QuestionSettings
    features: FeatureSettings
    gaze: GazeSettings
    supervision: SupervisionSettings = SupervisionSettings()
    mcan: McanSettings
    san: SanSettings = SanSettings()
    train: TrainSettings
    accuracy: AccuracySettings = AccuracySettings()
    published: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _hat_needs_v1(self) -> Self:
        # A few v1 ids are also v2 ids, of other questions, so the join would not fail by itself.
        if self.gaze.format == "hat" and self.questions.format == "vqa2":
            raise ValueError("VQA-HAT has the question ids of VQA v1. Set questions.format: vqa1.")
        return self

    def recipe(self, network: str) -> TrainSettings:
        """How `mcan` or `san` is trained."""
        values = self.train.model_dump() | getattr(self, network).train
        return validated(values, TrainSettings, f"the preset's {network}.train")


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


def raw_folder(params: Params, study: Study, name: str) -> Path:
    return (study.folder or params.data.root / params.study).expanduser() / name


def load_run(overrides: Sequence[str] = ()) -> tuple[Params, Study]:
    """The settings of the project in the current folder."""
    if not Path("params.yaml").exists():
        raise InputError("there is no params.yaml here. Run this in the folder that has dvc.yaml.")
    params = load_settings(Path("params.yaml"), Params, overrides)
    return params, load_study(params.study, overrides=overrides)


def load_study(name: str, studies: Path = Path("studies"), overrides: Iterable[str] = ()) -> Study:
    known = sorted(path.stem for path in studies.glob("*.yaml"))
    if name not in known:
        raise InputError(f"params.yaml: study: there is no '{name}'. Use {', '.join(known)}.")
    return load_settings(studies / f"{name}.yaml", Study, overrides)
