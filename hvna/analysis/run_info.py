"""How a run's results were made. It is `run.json`, and all that the methods paragraph reads."""

from typing import Self

from pydantic import Field

from hvna.config import Record
from hvna.data.split import HoldoutPlan
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.models.info import ModelInfo
from hvna.store import Metadata


class FilesRead(Record):
    files: int
    formats: list[str] = Field(default_factory=list)
    unread: str = ""
    fixations: int | None = None  # None where the gaze is maps
    viewers: int = 0
    of_other_questions: int = 0
    other_questions: str = ""
    taken_to_fill_screen: bool = False


class GazeInfo(Record):
    data_set: str | None = None  # a published one's name
    subset: str = ""
    blur: float | None = None
    blur_degrees: float | None = None
    weighted_by_duration: bool = False
    simulated: bool = False
    read: FilesRead | None = None


class ExtractInfo(Record):
    """What has no bearing on this model and method is None."""

    source: str
    layer: int | str
    head: int | str
    has_layers: bool
    is_fitted: bool = False
    windows: int | None = None
    neutral: str | None = None
    instruction: str | None = None
    max_tokens: int | None = None


class Counts(Record):
    """Of what was scored."""

    questions: int
    images: int
    median_viewers: float | None = None
    viewers: int | None = None
    fixations: int | None = None


class CalibrationInfo(Record):
    """Medians over the folds, of which there are none if the study is too small."""

    folds: int = 0
    blur: float = 0
    offset: float = 0
    gamma: float = 0
    beta: float = 0


class Grading(Record):
    rules: str | None = None


class RunInfo(Record):
    """Results that were scored from maps have a `name` in place of a model and its settings."""

    study: str | None = None
    note: str = ""  # the preset's
    name: str | None = None
    model: ModelInfo | None = None
    extract: ExtractInfo | None = None
    remap: RemapSettings | None = None
    resize: ResizeSettings | None = None
    gaze: GazeInfo | None = None  # None if the study has none
    holdout: HoldoutPlan | None = None
    counts: Counts | None = None
    calibration: CalibrationInfo | None = None  # None from hvna 0.2.0
    accuracy: Grading | None = None  # None if no answer was graded
    verdict: dict[str, str] = Field(default_factory=dict)
    leak: dict[str, int] = Field(default_factory=dict)
    images_known: bool = True
    answers_cut_off: int = 0
    device: str | None = None  # that answered
    attention_hash: str | None = None
    versions: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: Metadata) -> Self:
        """Before 0.5.0, these things had to be told from the names of models and formats."""
        if (extract := stored.get("extract")) and "has_layers" not in extract:
            model, method = stored["model"], extract["source"]
            is_single = "features" in model and method in ("reduction", "rollout", "gradient")
            unused = ["instruction"] if model.get("family") == "BLIP" else []
            unused += [] if method == "contrast" else ["neutral"]
            used = {key: value for key, value in extract.items() if key not in unused}
            stored = stored | {"extract": used | {"has_layers": not is_single}}
        data_sets = {"air_d": "AiR-D", "mhug": "VQA-MHUG", "hat": "VQA-HAT"}
        if data_set := data_sets.get(stored.get("gaze", {}).get("format")):
            stored = stored | {"gaze": {"data_set": data_set} | stored["gaze"]}
        return cls.model_validate(stored)

    @property
    def simulated(self) -> bool:
        return self.gaze is not None and self.gaze.simulated

    @property
    def is_fitted(self) -> bool:
        """Whether its maps are a readout, which was fitted to gaze."""
        return self.extract is not None and self.extract.is_fitted

    @property
    def predates_information_gain(self) -> bool:
        return self.gaze is not None and self.calibration is None
