"""How a network is trained and supervised."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hvna.config import ADAPTER_WEIGHT, USUAL_WEIGHT, Holdout, Seed, Settings
from hvna.models.settings import Fraction, Loss, McanSettings, SanSettings
from hvna.store import Metadata
from hvna.training.recipes import SMALL_BELOW, Sections

ADAPTER_RATE = 0.01  # a pretrained model's learning rate, before `supervision.finetune_rate`


class TrainSettings(Settings):
    loss: Loss
    """On the answers' scores."""
    epochs: PositiveInt
    """Passes over the training questions."""
    batch_size: PositiveInt = 64
    """Questions a step, over all processes."""
    rate: PositiveFloat
    """Adam's full learning rate."""
    warmup_epochs: NonNegativeInt
    """The learning rate rises in three stairs over this many epochs and one."""
    decay_after: tuple[PositiveInt, ...]
    """The learning rate is multiplied by 0.2 after each of these epochs."""
    max_words: PositiveInt
    """Longer questions are cut to this many tokens."""
    max_answers: PositiveInt = 3129
    """The model chooses among this many of the commonest training answers."""
    labels: Literal["soft", "majority"] = "soft"
    """Whether each answer counts by its votes, or only the commonest does."""
    reduction: Literal["sum", "mean"] = "sum"
    """Of the losses over a batch."""
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    """Adam's."""
    step_decay: float = Field(default=1.0, gt=0, le=1)
    """A factor on the learning rate at every step."""
    clip: PositiveFloat | None = None
    """A limit on each value of the gradient."""
    max_steps: PositiveInt | None = None
    """Training stops after this many, as for a trial run."""


class SupervisionSettings(Settings):
    mode: Literal["none", "multitask", "finetune", "gaze_only"] = "none"
    """Whether supervised batches alternate with plain ones, follow them, or are the only ones."""
    target: Literal["human", "centre", "shuffled", "edges", "other_question"] = "human"
    """The maps that supervise: people's, or a control's."""
    weight: NonNegativeFloat | Literal["auto"] = "auto"
    """Of the loss on attention. `auto` is 25, or 5 for a pretrained model."""
    extend: bool = False
    """Whether a predictor gives maps to the training questions that have none."""
    finetune_epochs: PositiveInt | Literal["auto"] = "auto"
    """Passes over the maps when fine-tuning. `auto` is 5, or 2 for a pretrained model."""
    finetune_rate: PositiveFloat = 0.2
    """The factor on the learning rate when fine-tuning."""
    loss: Literal["paired", "kl", "chartgaze"] = "paired"
    """On a pretrained model's attention."""
    layers: PositiveInt | Literal["auto"] = "auto"
    """How many of its first layers that loss reads. `auto` is all, or 10 for `chartgaze`."""
    lora_rank: PositiveInt = 16
    """Of its adapter."""
    lora_batch_size: PositiveInt = 4
    """Questions a step of its adapter, over all processes."""
    holdout: Holdout | Literal["auto"] = "auto"
    """The gaze that is kept for scoring: a share of images, a number of questions, or None."""
    holdout_seed: Seed = 0
    """Decides which images are held out."""

    @property
    def epochs(self) -> int:
        return 5 if self.finetune_epochs == "auto" else self.finetune_epochs

    @property
    def attention_weight(self) -> float:
        return USUAL_WEIGHT if self.weight == "auto" else self.weight

    def for_adapter(self) -> Self:
        usual = {"finetune_epochs": 2, "weight": ADAPTER_WEIGHT}
        return self.model_copy(
            update={key: usual[key] for key in usual if getattr(self, key) == "auto"}
        )

    @model_validator(mode="after")
    def _gaze_only_has_no_other_questions(self) -> Self:
        if self.extend and self.mode == "gaze_only":
            raise ValueError("gaze_only uses only the questions that have maps. Set extend=false.")
        return self


OF_ADAPTERS = {"loss", "layers", "lora_rank", "lora_batch_size"}


class PriorSettings(Settings):
    source: Literal["none", "predictor", "files"] = "none"
    """Where the human-like attention that MCAN gets as input comes from."""
    path: Path | None = None
    """The folder of those files."""
    word_layers: tuple[PositiveInt, ...] = (1,)
    """The words' self-attention layers that the priors enter, from 1."""
    image_layers: tuple[PositiveInt, ...] | Literal["auto"] = "auto"
    """Likewise for the image. `auto` is the second, or the only one."""
    predictor_epochs: PositiveInt = 30
    """The predictor's passes over the maps."""

    @model_validator(mode="after")
    def _files_need_a_path(self) -> Self:
        if (self.source == "files") != (self.path is not None):
            raise ValueError("set path when source is files, and only then.")
        return self


def needs_gaze(supervision: SupervisionSettings, prior: PriorSettings) -> bool:
    return supervision.mode != "none" or prior.source == "predictor"


class Plan(Settings):
    """All that decides how a network is trained, but for its supervision."""

    mcan: McanSettings | None = None
    """Only the trained network's settings are here, so that the other's retrain nothing."""
    san: SanSettings | None = None
    """Likewise."""
    train: TrainSettings
    """The preset's, with the network's own changes."""
    seed: int = 0
    """Of the initial weights, dropout and the order of batches."""
    glove: Path | None = None
    """As `model.glove`."""
    prior: PriorSettings = PriorSettings()
    """As in params.yaml."""
    bf16: bool = False
    """As `compute.bf16`."""
    if_small: Sections = Field(default_factory=dict)
    """What is different for a small study, by section."""

    def for_questions(self, count: int) -> Self:
        """For a study with this many training questions."""
        values = self.model_dump(exclude={"if_small"})
        for section, changes in self.if_small.items() if count < SMALL_BELOW else ():
            values[section] |= changes
        return self.model_validate(values)

    @property
    def network(self) -> McanSettings | SanSettings:
        return self.san or self.mcan or McanSettings()

    def describe(self, prior_files: Metadata) -> Metadata:
        """What the model records, which is no path of this machine."""
        described = self.model_dump(mode="json", exclude={"prior", "if_small"}, exclude_none=True)
        if self.san:  # of which one may be None
            described["san"] = self.san.model_dump(mode="json")
        described["glove"] = self.glove.name if self.glove else None
        if self.prior.source != "none":
            described["prior"] = self.prior.model_dump(mode="json", exclude={"path"}) | prior_files
        return described
