"""Typed settings, read from YAML with errors that name the key. Each package owns its own."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from hvna.io import InputError, read_text

Share = Annotated[float, Field(gt=0, lt=1)]
# A share of the images, or a number of questions. 1.0 is neither.
Holdout = Share | Annotated[int, Field(gt=0, strict=True)] | None
USUAL_WEIGHT, ADAPTER_WEIGHT = 25.0, 5.0  # what `supervision.weight: auto` means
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


class ComputeSettings(Settings):
    processes: int = Field(default=1, ge=1, le=64)
    """On each machine: one for each GPU."""
    machines: PositiveInt = 1
    """How many take part in training and extraction."""
    rendezvous: str | None = Field(default=None, pattern=r":\d+$")
    """HOST:PORT of the first machine."""
    save_every: NonNegativeFloat = 30.0
    """Seconds between saves of unfinished work."""
    bf16: bool = False
    """Whether MCAN and SAN run in bfloat16. Of these settings, only this one changes results."""
    prefetch: bool = False
    """Whether the next batch is prepared while this one trains."""
    graphs: bool = False
    """Whether MCAN's training steps on one GPU are replayed as CUDA graphs."""
    compile: bool = False
    """Whether MCAN's per-token layers go through `torch.compile`."""

    @model_validator(mode="after")
    def _machines_need_to_meet(self) -> Self:
        if self.machines > 1 and not self.rendezvous:
            raise ValueError("several machines need a rendezvous: HOST:PORT of the first one.")
        return self


class Record(BaseModel):
    """Stored metadata. Keys that this version does not know are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    def stored(self) -> dict[str, Any]:
        """As plain values, with only the keys that it was given."""
        return self.model_dump(mode="json", exclude_unset=True)

    def updated(self, **values: Any) -> Self:
        return self.model_validate(self.stored() | values)


S = TypeVar("S", bound=Settings)


def load_settings[S: Settings](path: Path, shape: type[S], overrides: Iterable[str] = ()) -> S:
    """Of the `overrides`, in DVC's form `[file:]key=value`, those for this file apply."""
    values = parse_yaml(read_text(path), path)
    for override in overrides:
        target, _, value = override.partition("=")
        file, _, key = target.rpartition(":")
        if Path(file or "params.yaml") == path:
            values = _with(values, key.lstrip("+").split("."), parse_yaml(value, override))
    return validated(values, shape, str(path))


def parse_yaml(text: str, origin: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        fix = " Put text that starts with { in quotes." * ("{" in cause)
        raise InputError(f"{origin} is not valid YAML: {cause}{fix}") from error


def validated[S: Settings](values: object, shape: type[S], origin: str) -> S:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        # A value that may be of several types fails once as each, under the type's name.
        keys = [str(key) for key in first["loc"] if not re.search(r"[-\[]", str(key))]
        where = ": ".join(filter(None, [origin, ".".join(keys)]))
        if first["type"] == "value_error":
            raise InputError(f"{where}: {first['ctx']['error']}") from error
        if first["type"] == "missing":
            raise InputError(f"{where} is missing. Add it; see docs/params.md.") from error
        failures = [one for one in error.errors() if one["loc"][: len(keys)] == tuple(keys)]
        wants = dict.fromkeys(one["msg"] for one in failures or [first])
        wanted = "; or ".join(wants).replace("or Input should be", "or")
        raise InputError(f"{where}: {wanted}, not {first['input']!r}.") from error


def _with(values: Any, keys: list[str], value: object) -> object:
    if not keys:
        return value
    section = values if isinstance(values, dict) else {}
    return section | {keys[0]: _with(section.get(keys[0]), keys[1:], value)}
