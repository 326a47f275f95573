"""Typed settings: `params.yaml` for the run, `studies/<name>.yaml` for the study."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from hvna.core.errors import InputError
from hvna.core.files import read_text

MAX_MAP_SIZE = 1024

FeatureKind = Literal["region", "grid"]
Feature = Literal["grid", "region", "both"]
ResizeMethod = Literal["area", "bilinear"]
Loss = Literal["bce", "cross_entropy"]
FixationColumn = Literal["question_id", "viewer", "x", "y", "duration", "start", "correct"]
MapSize = Annotated[int, Field(ge=2, le=MAX_MAP_SIZE)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = list(cls.model_fields)
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                close = get_close_matches(str(key), known, n=1)
                fix = f"Did you mean '{close[0]}'?" if close else f"Use one of {', '.join(known)}."
                raise ValueError(f"unknown key '{key}'. {fix}")
        return values


class DataParams(Settings):
    root: Path = Path("data/raw")


class ModelParams(Settings):
    name: str = Field(default="auto", min_length=1)
    feature: Feature = "grid"


class ExtractParams(Settings):
    answer: Literal["all", "gaze"] = "all"


class RemapParams(Settings):
    size: MapSize = 112
    kernel: Literal["box", "gaussian"] = "box"
    fill: Literal["add", "spread"] = "add"
    sigma: PositiveFloat = 40.0
    threshold: float = Field(default=0.001, ge=0, le=1)


class ResizeParams(Settings):
    size: MapSize = 14
    method: ResizeMethod = "area"


class Params(Settings):
    study: str
    seed: Seed = 0
    data: DataParams = DataParams()
    model: ModelParams = ModelParams()
    extract: ExtractParams = ExtractParams()
    remap: RemapParams = RemapParams()
    resize: ResizeParams = ResizeParams()

    @model_validator(mode="after")
    def _resize_only_shrinks(self) -> Self:
        if self.resize.size > self.remap.size:
            raise ValueError("resize.size is larger than remap.size. Raise remap.size.")
        return self


class DemoSettings(Settings):
    seed: Seed
    train_scenes: PositiveInt
    val_scenes: PositiveInt
    viewers: PositiveInt


class QuestionSettings(Settings):
    format: Literal["gqa", "table"]
    train: str = "train"
    eval: str = "val"
    columns: dict[Literal["question_id", "image", "question", "answer", "split"], str] = {}


class FeatureSettings(Settings):
    format: Literal["gqa_h5"]
    dtype: Literal["float16", "float32"] = "float16"


class GazeSettings(Settings):
    format: Literal["air_d", "table"]
    maps: str = "fixmaps"
    blur: PositiveFloat = 30.0
    columns: dict[FixationColumn, str] = {}


class McanSettings(Settings):
    size: Literal["tiny", "small", "large"] = "small"
    box_features: bool = False
    dropout: float = Field(default=0.1, ge=0, lt=1)


class TrainSettings(Settings):
    loss: Loss
    epochs: PositiveInt
    batch_size: PositiveInt = 64
    rate: PositiveFloat
    warmup_epochs: NonNegativeInt
    decay_after: tuple[PositiveInt, ...]
    max_words: PositiveInt


class Study(Settings):
    model: str
    folder: Path | None = None
    demo: DemoSettings | None = None
    questions: QuestionSettings
    features: FeatureSettings
    gaze: GazeSettings
    mcan: McanSettings
    train: TrainSettings


S = TypeVar("S", bound=Settings)


def load_settings(path: Path, shape: type[S]) -> S:
    try:
        return shape.model_validate(yaml.safe_load(read_text(path)))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ": ".join(filter(None, [str(path), ".".join(map(str, first["loc"]))]))
        if first["type"] == "value_error":
            raise InputError(f"{where}: {first['ctx']['error']}") from error
        if first["type"] == "missing":
            raise InputError(f"{where} is missing. Add it; see docs/params.md.") from error
        raise InputError(f"{where}: {first['msg']}, not {first['input']!r}.") from error


def load_study(name: str, studies: Path = Path("studies")) -> Study:
    known = sorted(path.stem for path in studies.glob("*.yaml"))
    if name not in known:
        raise InputError(f"params.yaml: study: there is no '{name}'. Use {', '.join(known)}.")
    return load_settings(studies / f"{name}.yaml", Study)
