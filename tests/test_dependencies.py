"""A module or param that a stage reads and dvc.yaml omits would leave stale numbers in place."""

import ast
import re

import pytest
import yaml

from hvna.inputs import KEYS
from tests.helpers import ROOT

STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
CACHED = [name for name, stage in STAGES.items() if not stage.get("always_changed")]
# Settings that these functions resolve reach a stage through a manifest.
PLANS = {"plan_training": "plan", "plan_holdout": "holdout"}


def imported(path, seen):
    """The library's modules that `path` imports, at any depth."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in ("hvna", "stages"):
            base = ROOT.joinpath(*node.module.split("."))
            candidates = [base.with_suffix(".py"), *(base / f"{a.name}.py" for a in node.names)]
            for module in [file for file in candidates if file.exists()] or [base / "__init__.py"]:
                if module not in seen:
                    seen.add(module)
                    imported(module, seen)
    return seen


@pytest.mark.parametrize("name", CACHED)
def test_a_stage_lists_the_modules_that_it_imports_and_no_others(name):
    script = ROOT / f"stages/{name}.py"
    deps = [ROOT / dep for dep in STAGES[name]["deps"] if dep.startswith(("hvna", "stages"))]
    listed = {file for dep in deps for file in (dep.rglob("*.py") if dep.is_dir() else [dep])}
    used = imported(script, {script})
    assert used <= listed
    assert {file for file in listed if file.name != "__init__.py"} <= used


@pytest.mark.parametrize("name", CACHED)
def test_a_stage_lists_the_params_that_it_reads(name):
    named = "data/manifests/model_name.json" in STAGES[name]["deps"]
    listed = ["params.model.name.", "study.model."] if named else []
    listed += ["params.compute."]  # only bf16 changes results: it is in the plan, and in extract's
    listed += [f"{key}." for key in KEYS.get(name, [])]
    assert name == "demo" or f"data/settings/{name}.json" in STAGES[name]["deps"]
    assert name == "demo" or "params" not in STAGES[name]  # DVC would read them after the stage
    source = (ROOT / f"stages/{name}.py").read_text().partition("def main")[2]
    for used in re.findall(r"\b(?:params|study)(?:\.\w+)+", source):
        assert any(f"{used}.".startswith(key) for key in listed), used


@pytest.mark.parametrize("name", CACHED)
def test_a_stage_lists_the_manifest_of_each_raw_folder_that_it_reads(name):
    source = (ROOT / f"stages/{name}.py").read_text()
    folders = re.findall(r'raw_folder\(params, study, "(\w+)"\)', source)
    manifests = re.findall(r"data/manifests/(\w+)", " ".join(STAGES[name]["deps"]))
    assert set(folders) == set(manifests) - {"model", "model_name", "priors", *PLANS.values()}
    assert {PLANS[call] for call in PLANS if f"{call}(" in source} <= set(manifests)
