"""What a training stage is given of human attention. If nothing, it is always the same bytes."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from hvna.store import Metadata, read_table, write_table
from hvna.training.settings import OF_ADAPTERS, PriorSettings, SupervisionSettings


@dataclass(frozen=True)
class Supervision:
    settings: SupervisionSettings = field(default_factory=SupervisionSettings)
    targets: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Questions with target weights of their `tokens` and `words`, each summing to 1 or all 0.
    A pretrained model's tokens are not known yet, so its `tokens` are the cells of a map."""
    metadata: Metadata = field(default_factory=dict)
    """Of the gaze, and of what was skipped."""

    @property
    def images(self) -> list[str]:
        return [] if self.targets.empty else self.targets["image_id"].tolist()

    def describe(self, of_adapter: bool = False) -> Metadata:
        """What a model that was trained with it records."""
        if self.targets.empty:
            return {}
        unused = {"holdout", "holdout_seed", *(() if of_adapter else OF_ADAPTERS)}
        settings = self.settings.model_dump(exclude=unused) | {
            "finetune_epochs": self.settings.epochs,
            "weight": self.settings.attention_weight,
        }
        return {"supervision": settings | {"questions": len(self.targets)} | self.metadata}

    def save(self, path: Path) -> None:
        settings = self.settings.model_dump(exclude_defaults=True)
        write_table(path, "supervision", self.targets, settings=settings, gaze=self.metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        table, stored = read_table(path, "supervision")
        return cls(SupervisionSettings(**stored["settings"]), table.to_pandas(), stored["gaze"])

    def by_stage(self, prior: PriorSettings, of_adapter: bool = False) -> dict[str, "Supervision"]:
        """For each stage that trains. Each gets only what it uses, to share caches."""
        stages = dict.fromkeys(("train", "finetune", "adapt"), Supervision())
        if of_adapter:
            return stages | {"adapt": self}
        if prior.source == "predictor":
            stages["train"] = replace(
                self, settings=SupervisionSettings(target=self.settings.target)
            )
        if self.settings.mode != "none":
            stages["finetune" if self.settings.mode == "finetune" else "train"] = self
        return stages
