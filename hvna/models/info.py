"""What is recorded of a model: in its folder's `model.json`, and in its results."""

from pathlib import Path

from pydantic import Field

from hvna.config import Record
from hvna.data.features.settings import FeatureKind
from hvna.models.settings import Loss, McanSettings, SanSettings
from hvna.store import Metadata, opening, parse_header

RECORD = "model.json"


class TrainingLength(Record):
    """What really ran, which `train.max_steps` can make less than `train.epochs`."""

    epochs: int
    steps: int


class Recipe(Record):
    loss: Loss
    epochs: int
    batch_size: int
    rate: float
    max_steps: int | None = None


class SupervisionInfo(Record):
    mode: str
    target: str
    weight: float
    extend: bool
    finetune_epochs: int
    finetune_rate: float
    questions: int
    loss: str = "kl"
    layers: int | str = "auto"
    lora_rank: int | None = None
    lora_batch_size: int | None = None
    simulated: bool = False
    left_out: dict[str, int] = Field(default_factory=dict)


class PriorInfo(Record):
    source: str
    empty: int = 0


class ModelInfo(Record):
    """What does not apply to a model is None."""

    name: str
    # Of a network that reads features.
    features: dict[FeatureKind, str] | None = None  # each kind's origin and size
    mcan: McanSettings | None = None
    san: SanSettings | None = None
    train: Recipe | None = None
    trained: TrainingLength | None = None
    finetuned: TrainingLength | None = None
    seed: int | None = None
    glove: str | None = None
    checkpoint: str | None = None  # the name of the file that took the place of training
    supervision: SupervisionInfo | None = None
    prior: PriorInfo | None = None
    overlap: dict[str, int] | None = None  # of its training images with the evaluated ones
    from_another_study: bool = False
    # Of a pretrained model.
    revision: str | None = None
    family: str | None = None
    dtype: str | None = None
    max_pixels: int | None = None  # of an image, where the model follows its size
    reads_regions: bool = False  # stored features of them, and no pixels
    base: "ModelInfo | None" = None  # what it is an adapter of
    training_data: str | None = None  # what is known of it, if hvna did not train the model

    @property
    def title(self) -> str:
        """With no path, since pages are sent to others."""
        if self.features:
            return self.name.upper()
        return self.name if self.revision else self.name.rstrip("/").split("/")[-1]

    @property
    def has_regions(self) -> bool:
        return self.reads_regions or "region" in (self.features or ())

    @property
    def libraries(self) -> list[str]:
        """Those whose versions its results record."""
        return ["torch", "transformers"] if self.family else ["torch"]

    @property
    def supervised(self) -> SupervisionInfo | None:
        """Not where only a predictor of priors saw the gaze."""
        return self.supervision if self.supervision and self.supervision.mode != "none" else None


def read_record(folder: Path) -> Metadata:
    """The whole of `model.json`."""
    with opening(folder / RECORD):
        return parse_header((folder / RECORD).read_bytes(), "model", folder / RECORD)


def read_info(folder: Path) -> ModelInfo:
    with opening(folder / RECORD):
        return ModelInfo.model_validate(read_record(folder)["about"])


def name_features(origin: str, size: int) -> str:
    return f"{origin}, width {size}"


def origin_of_features(name: str) -> str:
    return name.rpartition(", width")[0]
