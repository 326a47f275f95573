"""A series of named DVC experiments that neither inherits nor leaves settings.

`dvc exp run -S` writes its settings into the workspace, where they would reach every later run. So
a series starts from the committed params.yaml, and puts the user's files back when it ends.
"""

import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import yaml

from hvna.analysis.conditions import differing, flatten
from hvna.io import InputError, read_text, say, some, write_text
from hvna.models.choice import choose_model
from hvna.pipeline.settings import load_settings_here

_PARAMS = Path("params.yaml")
_KEPT = Path(".dvc/tmp/hvna-settings")  # the user's files, while a series runs
_DATA_ROOT = "data.root"  # where the data lies is this machine's affair, and no choice of a run's

_CONTROLS = {
    **{
        name: f"supervision.target={name}"
        for name in ("centre", "shuffled", "edges", "other_question")
    },
    "weight0": "supervision.weight=0",
}
_THESIS_ROWS = {
    "region": ("region", "box"),
    "region-gaussian": ("region", "gaussian"),
    "grid": ("grid", "box"),
    "both": ("both", "gaussian"),
}
# What the thesis fixes, whatever the committed params say.
_THESIS = (
    "model.name=auto checkpoint.path=null checkpoint.vocabulary=null checkpoint.answers=null "
    "extract.answer=all extract.source=auto extract.layer=auto extract.head=mean remap.fill=add "
    "remap.sigma=40 remap.threshold=0.001 resize.size=14 supervision.mode=none "
    "supervision.holdout=auto prior.source=none prior.path=null"
)


def _conditions(is_pretrained: bool, controls: str) -> dict[str, list[str]]:
    """The first is supervised, so that a study with nothing to supervise with fails at once."""
    usual = list(_CONTROLS) if is_pretrained else ["centre", "shuffled"]
    chosen = controls.replace(",", " ").split() or usual
    if unknown := [one for one in chosen if one not in _CONTROLS]:
        raise InputError(f"there is no control {some(unknown)}. Use {', '.join(_CONTROLS)}.")
    first, *others = (
        ("finetune", "none") if is_pretrained else ("multitask", "none", "finetune", "gaze_only")
    )
    human = {
        mode: [f"supervision.mode={mode}", "supervision.target=human"] for mode in (first, *others)
    }
    return {
        f"{first}-human": human[first],
        **{f"{first}-{one}": [*human[first], _CONTROLS[one]] for one in chosen},
        **{f"{mode}-human": human[mode] for mode in others},
    }


def run_supervision(
    overrides: list[str], seeds: str, name: str, replace: bool, controls: str = ""
) -> list[str]:
    """Returns the experiments' names."""
    numbers = seeds.replace(",", " ").split()
    if not numbers or not all(map(str.isdecimal, numbers)) or len(set(numbers)) < len(numbers):
        raise InputError(
            f"the seeds must be different whole numbers, as in '1 2 3', not {seeds!r}."
        )
    _refuse_varied(overrides, "seed", "supervision.mode", "supervision.target")
    with _committed_params(overrides) as kept:
        params, study = load_settings_here(overrides)
        _require_committed_preset(params.study, overrides)
        model = choose_model(params.model, study.model, params.checkpoint)
        parts = f"{model.name}-{params.model.feature}"
        if is_pretrained := model.can_be_adapted:
            parts = Path(model.name).name
            if params.extract.source == "auto":  # which only the supervised runs would take as raw
                overrides = [*overrides, "extract.source=raw"]
        prefix = name or re.sub(r"[^\w.]+", "-", f"{params.study}-{parts}")
        series = {
            f"{prefix}-{condition}-{seed}": [*overrides, f"seed={seed}", *settings]
            for seed in numbers
            for condition, settings in _conditions(is_pretrained, controls).items()
            if not (is_pretrained and condition == "none-human" and seed != numbers[0])
        }
        _run(series, kept, replace, "Give these another NAME (--name), or")
    return list(series)


def run_thesis(studies: list[str], overrides: list[str], replace: bool) -> list[list[str]]:
    """Returns each study's experiments."""
    _refuse_varied(overrides, "study", "model.feature", "remap.kernel")
    tables = [
        {
            f"{study}-{row}": [
                *_THESIS.split(),
                *overrides,
                f"study={study}",
                f"model.feature={feature}",
                f"remap.kernel={kernel}",
            ]
            for row, (feature, kernel) in _THESIS_ROWS.items()
            if (study, row) != ("vqa2-mhug", "both")  # table 4.1 has no such row
        }
        for study in studies
    ]
    with _committed_params(overrides) as kept:
        for study in studies:
            load_settings_here([*overrides, f"study={study}"])
            _require_committed_preset(study, overrides)
        series = {name: settings for table in tables for name, settings in table.items()}
        _run(series, kept, replace, "Rename them with `dvc exp rename`, or")
    return list(map(list, tables))


def _key(override: str) -> str:
    return override.partition("=")[0].removeprefix(f"{_PARAMS}:")


def _refuse_varied(overrides: list[str], *varied: str) -> None:
    if given := [key for key in map(_key, overrides) if key in varied]:
        raise InputError(f"the series sets {some(given)} itself. Leave that out.")


def _committed(path: Path) -> str | None:
    shown = subprocess.run(["git", "show", f"HEAD:./{path.as_posix()}"], capture_output=True)
    return None if shown.returncode else shown.stdout.decode("utf-8-sig")


def _values(text: str, skipped: list[str]) -> dict[str, Any]:
    values = flatten(yaml.safe_load(text))
    return {key: value for key, value in values.items() if key not in skipped}


def _require_committed_preset(study: str, overrides: list[str]) -> None:
    """A change may be the user's edit or left by `-S`, so neither using nor dropping it is safe."""
    path = Path(f"studies/{study}.yaml")
    if (committed := _committed(path)) is None:  # a new preset, which is the user's own
        return
    given = [_key(override).removeprefix(f"{path.as_posix()}:") for override in overrides]
    if changed := differing(_values(read_text(path), given), _values(committed, given)):
        raise InputError(
            f"{path} differs from the last commit in {some(changed)}. Commit it to use that, or "
            f"undo it with `git restore {path}`."
        )


@contextmanager
def _committed_params(overrides: list[str]) -> Iterator[list[str]]:
    """Within it, params.yaml is the last commit's. It yields the overrides that keep the data."""
    if _KEPT.exists():
        raise InputError(
            f"another series is running here, or one was killed. If none is running, your settings "
            f"from before it are in {_KEPT}: copy them back, and remove that folder."
        )
    load_settings_here(overrides)  # so that a mistake is named before anything is touched
    if (committed := _committed(_PARAMS)) is None:
        raise InputError("params.yaml is not committed. Commit it; a series starts from there.")
    ours, theirs = (
        _values(text, list(map(_key, overrides))) for text in (read_text(_PARAMS), committed)
    )
    root, committed_root = ours.pop(_DATA_ROOT, None), theirs.pop(_DATA_ROOT, None)
    if changed := differing(ours, theirs):
        say(
            f"params.yaml differs from the last commit in {some(changed, len(changed))}. The "
            "series uses the commit's values; give any that you want in SET (-S)."
        )
    files = [_PARAMS, *Path("studies").glob("*.yaml")]
    (_KEPT / "studies").mkdir(parents=True)
    for path in files:
        shutil.copyfile(path, _KEPT / path)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        write_text(_PARAMS, committed)
        yield [f"{_DATA_ROOT}='{root}'"] if root and root != committed_root else []
    except KeyboardInterrupt:
        say("Stopped. Your settings are as they were. To go on, run it again with --replace.")
        raise
    finally:
        for path in files:
            (_KEPT / path).replace(path)
        shutil.rmtree(_KEPT)
        signal.signal(signal.SIGTERM, before)


def _run(series: dict[str, list[str]], kept: list[str], replace: bool, other_way: str) -> None:
    listing = _dvc("exp", "list", "--all-commits", "--name-only", capture=True).split()
    if (taken := [name for name in series if name in listing]) and not replace:
        raise InputError(
            f"there are already experiments called {some(taken)}. {other_way} replace them with "
            "REPLACE=1 (--replace); finished stages then come from DVC's cache."
        )
    start = read_text(_PARAMS)
    for name, overrides in series.items():
        # An earlier one goes only once the new one has run. `dvc exp run --force` would retrain.
        running = f"{name}-{uuid4().hex[:8]}" if name in taken else name
        write_text(_PARAMS, start)  # or one run's settings would reach the next
        settings = {_key(override): override for override in (*kept, *overrides)}
        flags = [part for override in settings.values() for part in ("-S", override)]
        _dvc("exp", "run", "--name", running, *flags)
        if running != name:
            _dvc("exp", "remove", "--quiet", name)
            _dvc("exp", "rename", "--quiet", running, name)
    say(
        f"Ran {len(series)} experiments. Your settings are as they were; reports/ holds the last "
        "experiment's results until the next `dvc repro`.\n"
    )


def _dvc(*arguments: str, capture: bool = False) -> str:
    output = subprocess.PIPE if capture else None
    done = subprocess.run([sys.executable, "-m", "dvc", *arguments], stdout=output, text=True)
    if done.returncode:
        raise InputError(f"`dvc {' '.join(arguments[:4])}` failed, for the reason above.")
    return done.stdout or ""
