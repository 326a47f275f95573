"""Study folders outside the checkout: making one, and running the installed stages in it."""

import hashlib
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from hvna.io import (
    InputError,
    read_text,
    replacing,
    say,
    some,
    write_text,
)
from hvna.pipeline.paths import DEMO, HASHES, RESUME, STAMPS, TEMPLATE
from hvna.pipeline.stage import outputs_of, pipeline

_COPIED = (
    "params.yaml",
    "studies/*.yaml",
    "studies/*.sh",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    # The demo's committed results, so that `dvc metrics diff` has something to compare with.
    "reports/metrics.json",
    "reports/training.csv",
    "reports/distributions.csv",
)
_MARK = "# Written by `hvna init`"


def _pipeline() -> str:
    """The checkout's dvc.yaml, for a folder that has no stages of its own."""
    text = read_text(TEMPLATE / "dvc.yaml").replace("python -m stages.", "hvna stage ")
    digest = hashlib.sha256(repr(pipeline()).encode()).hexdigest()[:12]
    return f"{_MARK}, pipeline {digest}. Keep this line.\n{text}"


def run_stage(name: str) -> None:
    if name not in pipeline()["stages"]:
        raise InputError(f"there is no stage {name}. If hvna was upgraded, run `hvna init .` here.")
    if name == "code":  # the first
        mark = read_text(Path("dvc.yaml")).splitlines()[0]
        if mark.startswith(_MARK) and mark != _pipeline().splitlines()[0]:
            raise InputError(
                "dvc.yaml is from another version of hvna, whose stages differ. Run `hvna init .` "
                "here; it keeps your settings and data."
            )
    sys.path.insert(0, str(TEMPLATE))
    runpy.run_module(f"stages.{name}", run_name="__main__")


def init(folder: Path) -> None:
    """Make a study folder, or bring one up to this version. No file of the user's is lost."""
    files = {
        path.relative_to(TEMPLATE).as_posix(): read_text(path)
        for pattern in _COPIED
        for path in sorted(TEMPLATE.glob(pattern))
    }
    dvc_yaml = folder / "dvc.yaml"
    if dvc_yaml.is_file() and read_text(dvc_yaml).startswith(_MARK):
        return _upgrade(folder, files)
    files["dvc.yaml"] = _pipeline()
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder} already has {some(taken)}. Give a new or empty folder.")
    _refuse_to_claim(
        folder, _outputs(files["dvc.yaml"]) | set(map(str, (DEMO, HASHES, STAMPS, RESUME)))
    )
    folder.mkdir(parents=True, exist_ok=True)
    _git(folder, "init", "--quiet")
    for name, text in files.items():
        write_text(folder / name, text)
    # `dvc exp run` needs a commit, and git needs a name for it.
    unnamed = [
        key
        for key in ("user.name", "user.email")
        if not _git(folder, "config", "--default", "", key)
    ]
    identity = [part for key in unnamed for part in ("-c", f"{key}=hvna")]
    _git(folder, "add", "--force", *files)
    _git(folder, *identity, "commit", "--quiet", "--message", "Start an hvna study", "--", *files)
    say(f"Made a study in {folder}. There, `dvc repro` runs the demo; your data goes in data/raw/.")
    return None


def _outputs(text: str) -> set[str]:
    return outputs_of(yaml.safe_load(text)["stages"])


def _refuse_to_claim(folder: Path, outputs: set[str]) -> None:
    """DVC deletes a stage's outputs before it runs the stage."""
    if taken := sorted(name for name in outputs if os.path.lexists(folder / name)):
        raise InputError(
            f"{folder} has {some(taken)}, where the pipeline writes; a run would delete that. "
            "Move it, or give another folder. A study's own data goes in data/raw/<study>/."
        )


def _upgrade(folder: Path, files: dict[str, str]) -> None:
    from ruamel.yaml import YAML  # which keeps the user's comments

    dvc_yaml, new = folder / "dvc.yaml", _pipeline()
    if (old := read_text(dvc_yaml)).splitlines()[0] != new.splitlines()[0]:
        _refuse_to_claim(folder, _outputs(new) - _outputs(old))
        kept = folder / f"dvc.yaml.{hashlib.sha256(old.encode()).hexdigest()[:8]}.old"
        write_text(kept, old)
        write_text(dvc_yaml, new)
        say(f"Replaced dvc.yaml. The old one is {kept}, in case you had added stages.")
    for name, text in files.items():
        if not (folder / name).exists() and not name.startswith("reports/"):
            write_text(folder / name, text)
    editor = YAML(typ="rt")
    params = editor.load(read_text(folder / "params.yaml"))
    if added := _add_missing(params, editor.load(files["params.yaml"])):
        with replacing(folder / "params.yaml") as scratch:
            editor.dump(params, scratch)
        say(f"Added to params.yaml: {', '.join(added)}.")
    say(f"{folder} is up to date. Your settings and presets are as you left them.")


def _add_missing(theirs: dict[str, Any], ours: dict[str, Any]) -> list[str]:
    added = []
    for key, value in ours.items():
        if key not in theirs:
            theirs[key] = value
            added.append(key)
        elif isinstance(value, dict) and isinstance(theirs[key], dict):
            added += [f"{key}.{inner}" for inner in _add_missing(theirs[key], value)]
    return added


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"git failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()
