"""How a stage starts. It sees only what DVC keys it on, and where this machine keeps the data."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import validate_call

from hvna.config import ComputeSettings, Settings
from hvna.io import InputError, exit_on_error, files_under, read_json, read_text, some, write_json
from hvna.pipeline.paths import MANIFESTS, RESUME, SETTINGS, STAMPS, TEMPLATE
from hvna.resume import CheckpointFolder
from hvna.store import Metadata

WORKSPACE = SETTINGS / "workspace.json"


@cache
def pipeline() -> dict[str, Any]:
    """The content of hvna's own dvc.yaml. Do not change it."""
    return dict(yaml.safe_load(read_text(TEMPLATE / "dvc.yaml")))


def outputs_of(stages: Mapping[str, Any]) -> set[str]:
    return {
        next(iter(entry)) if isinstance(entry, dict) else entry
        for stage in stages.values()
        for kind in ("outs", "metrics", "plots")
        for entry in stage.get(kind, ())
    }


def manifests_of(stage: str) -> list[str]:
    """The parts of the raw data that it depends on."""
    deps = map(Path, pipeline()["stages"][stage]["deps"])
    return [dep.stem for dep in deps if dep.parent == MANIFESTS]


class Workspace(Settings):
    """What changes no result, and so is in no stage's key."""

    stage: str
    """The name of the stage that runs."""
    raw_folder: Path
    """The study's, which is reached through `raw`."""
    compute: ComputeSettings
    """A stage that follows `bf16` is keyed on that too."""

    def raw(self, part: str) -> Path:
        if part not in manifests_of(self.stage):
            raise LookupError(f"dvc.yaml does not key {self.stage} on the manifest of {part}")
        if not self.raw_folder.exists() and any(
            read_json(MANIFESTS / f"{part}.json", Metadata).values()
        ):
            raise InputError(
                f"the stage {self.stage} has to run, and needs {self.raw_folder}, which is not "
                "here. Get it from the study's owner, or undo your changes and run `dvc checkout`."
            )
        return self.raw_folder / ("areas.csv" if part == "areas" else part)

    def checkpoints(self, *inputs: object) -> CheckpointFolder:
        """For unfinished work that only this stage finds, with the same key and `inputs`."""
        key = [MANIFESTS / f"{part}.json" for part in manifests_of(self.stage)]
        key.append(SETTINGS / f"{self.stage}.json")
        return CheckpointFolder(RESUME / self.stage, self.compute.save_every, *key, *inputs)


def call_stage(main: Callable[..., None]) -> None:
    """With the settings that `inputs` fixed: params.yaml may have been edited since.

    The parameters of `main`, after the workspace, are the keys of the stage's settings file.
    """
    stage = Path(main.__code__.co_filename).stem
    path = SETTINGS / f"{stage}.json"
    if not (path.exists() and WORKSPACE.exists()):
        raise InputError(f"{path} is missing. Run `dvc repro`, or the inputs stage first.")
    workspace = Workspace(stage=stage, **read_json(WORKSPACE, dict[str, Any]))
    validate_call(main)(workspace, **read_json(path, dict[str, Any]))
    _refuse_changed_inputs(stage)


def run(main: Callable[..., None]) -> None:
    with exit_on_error():
        call_stage(main)


def stamp_inputs(parts: Mapping[str, Mapping[str, Path]]) -> None:
    stamps = {
        name: ([str(path) for path in paths.values()], _stamp(paths.values()))
        for name, paths in parts.items()
    }
    write_json(STAMPS, stamps)


def _stamp(paths: Iterable[Path]) -> str:
    """Changes with any edit to a file there, even one that was undone."""
    digest = hashlib.sha256()
    for root in paths:
        for path in [root] if root.is_file() else files_under(root):
            stat = path.stat()
            digest.update(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()


def _refuse_changed_inputs(stage: str) -> None:
    """Failing keeps DVC from caching the result under the data as it was when the run began."""
    stamps = read_json(STAMPS, dict[str, tuple[list[str], str]]) if STAMPS.exists() else {}
    for paths, stamp in (stamps[name] for name in manifests_of(stage) if name in stamps):
        if _stamp(map(Path, paths)) != stamp:
            raise InputError(f"{some(paths)} changed after this run began. Run it again.")
