"""What a training stage is given of human attention. If nothing, it is always the same bytes."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from hvna.store import Metadata, read_table, write_table
from hvna.training.settings import PriorSettings, SupervisionSettings


@dataclass(frozen=True)
class Supervision:
    settings: SupervisionSettings = field(default_factory=SupervisionSettings)
    targets: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Questions with target weights of their `tokens` and `words`, each summing to 1 or all 0."""
    metadata: Metadata = field(default_factory=dict)
    """Of the gaze, and of what was skipped."""

    @property
    def images(self) -> list[str]:
        return [] if self.targets.empty else self.targets["image_id"].tolist()

    def describe(self) -> Metadata:
        """What a model that was trained with it records."""
        if self.targets.empty:
            return {}
        settings = self.settings.model_dump(exclude={"holdout", "holdout_seed"})
        return {"supervision": settings | {"questions": len(self.targets)} | self.metadata}

    def save(self, path: Path) -> None:
        settings = self.settings.model_dump(exclude_defaults=True)
        write_table(path, "supervision", self.targets, settings=settings, gaze=self.metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        table, stored = read_table(path, "supervision")
        return cls(SupervisionSettings(**stored["settings"]), table.to_pandas(), stored["gaze"])

    def by_stage(self, prior: PriorSettings) -> dict[str, "Supervision"]:
        """For `train` and for `finetune`. Each gets only what it uses, to share caches."""
        stages = {"train": Supervision(), "finetune": Supervision()}
        if prior.source == "predictor":
            stages["train"] = replace(
                self, settings=SupervisionSettings(target=self.settings.target)
            )
        if self.settings.mode != "none":
            stages["finetune" if self.settings.mode == "finetune" else "train"] = self
        return stages
