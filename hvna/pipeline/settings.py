"""The two settings files: `params.yaml`, and a study's preset in `studies/`."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from hvna.analysis.settings import AccuracySettings, ProbeSettings, ScoreSettings
from hvna.config import ComputeSettings, Holdout, Seed, Settings, load_settings, validated
from hvna.data.demo.generate import DemoSettings
from hvna.data.features.settings import FeatureSettings
from hvna.data.gaze.settings import GazeSettings
from hvna.data.questions import QuestionSettings
from hvna.data.split import HoldoutPlan
from hvna.io import InputError
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.methods.settings import ExtractSettings
from hvna.models.settings import CheckpointSettings, McanSettings, ModelSettings, SanSettings
from hvna.training.recipes import FOR_LARGE, FOR_SMALL
from hvna.training.settings import Plan, PriorSettings, SupervisionSettings, TrainSettings


class DataSettings(Settings):
    root: Path = Path("data/raw")
    """Holds a folder of raw data for each study."""


class Params(Settings):
    """One run's choices. Each section's class is in the package that reads it."""

    study: str
    """The name of a preset."""
    seed: Seed = 0
    """Of the initial weights, dropout and the order of batches."""
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    supervision: SupervisionSettings = SupervisionSettings()
    prior: PriorSettings = PriorSettings()
    extract: ExtractSettings = ExtractSettings()
    remap: RemapSettings = RemapSettings()
    resize: ResizeSettings = ResizeSettings()
    probe: ProbeSettings = ProbeSettings()
    score: ScoreSettings = ScoreSettings()
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="after")
    def _resize_only_shrinks(self) -> Self:
        if self.resize.size > self.remap.size:
            raise ValueError("resize.size is larger than remap.size. Raise remap.size.")
        return self


class StudySupervision(Settings):
    holdout: Holdout = None
    """What `supervision.holdout: auto` means in params.yaml."""


class Study(Settings):
    """A preset."""

    model: str
    """What `model.name: auto` means."""
    note: str = ""
    """What every reader of its results should know, such as whom to credit."""
    folder: Path | None = None
    """The raw data's folder, if it is not `<data.root>/<study>`."""
    demo: DemoSettings | None = None
    questions: QuestionSettings
    features: FeatureSettings
    gaze: GazeSettings
    supervision: StudySupervision = StudySupervision()
    mcan: McanSettings
    san: SanSettings = SanSettings()
    train: TrainSettings
    accuracy: AccuracySettings = AccuracySettings()
    published: dict[str, str] = Field(default_factory=dict)
    """Where to get each part of the raw data."""
    _automatic: frozenset[str] = frozenset()
    """No key of the file; see `automatic`."""

    @property
    def automatic(self) -> frozenset[str]:
        """The keys that were `auto`, such as `train.rate`. They hold a large study's values."""
        return self._automatic

    @model_validator(mode="wrap")
    @classmethod
    def _fill_automatic(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        values, automatic = deepcopy(values), set()
        for section, usual in FOR_LARGE.items():
            given = values.get(section)
            for key in usual:
                if isinstance(given, dict) and given.get(key) == "auto":
                    given[key] = usual[key]
                    automatic.add(f"{section}.{key}")
        study = validate(values)
        study._automatic = frozenset(automatic)
        return study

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


def load_settings_here(overrides: Sequence[str] = ()) -> tuple[Params, Study]:
    """Of the study folder that is the current one."""
    if not Path("params.yaml").exists():
        raise InputError(
            "there is no params.yaml here. Run this in the folder that has dvc.yaml, "
            "or make one with `hvna init`."
        )
    params = load_settings(Path("params.yaml"), Params, overrides)
    return params, load_study(params.study, overrides=overrides)


def load_study(name: str, studies: Path = Path("studies"), overrides: Iterable[str] = ()) -> Study:
    known = sorted(path.stem for path in studies.glob("*.yaml"))
    if name not in known:
        raise InputError(f"params.yaml: study: there is no '{name}'. Use {', '.join(known)}.")
    return load_settings(studies / f"{name}.yaml", Study, overrides)


def raw_folder(params: Params, study: Study) -> Path:
    """Holds `questions`, `images`, `features` and `gaze`."""
    return (study.folder or params.data.root / params.study).expanduser()


def study_images(name: str | None, root: Path = Path()) -> Path | None:
    """Where the study folder `root` keeps the images of the study of this name, if it has one."""
    if name is None or not (root / f"studies/{name}.yaml").is_file():
        return None
    params = load_settings(root / "params.yaml", Params).model_copy(update={"study": name})
    return root / raw_folder(params, load_study(name, root / "studies")) / "images"


def plan_holdout(params: Params, study: Study) -> HoldoutPlan:
    size = params.supervision.holdout
    if size == "auto":
        size = study.supervision.holdout
    return HoldoutPlan(size=size, seed=params.supervision.holdout_seed if size else 0)


def plan_training(network: str, params: Params, study: Study) -> Plan:
    """`network` is mcan or san."""
    sizes = getattr(study, network).model_copy(update={"train": {}})
    automatic = study.automatic - {f"train.{key}" for key in getattr(study, network).train}
    if_small = {
        section: {key: value for key, value in values.items() if f"{section}.{key}" in automatic}
        for section, values in FOR_SMALL[network].items()
    }
    return Plan(
        **{network: sizes},
        train=study.recipe(network),
        seed=params.seed,
        glove=params.model.glove,
        prior=params.prior,
        bf16=params.compute.bf16,
        if_small={} if params.checkpoint.path else if_small,
    )
