"""What each stage is keyed on. Code or settings that it used unseen would leave stale numbers."""

import re
import shutil

import pytest

from hvna.pipeline.code import CodeHasher
from hvna.pipeline.stage import Workspace, pipeline
from tests.additions import ADDITIONS, apply_edits
from tests.helpers import ROOT

HASHED = [name for name, stage in pipeline()["stages"].items() if not stage.get("always_changed")]
COSTLY = {"demo", "questions", "convert", "train", "finetune"}


@pytest.fixture
def source(tmp_path):
    for name in ("hvna", "stages"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__py*"))
    return tmp_path


def stages_changed_by(source, edits):
    def hashes():
        hasher = CodeHasher({"hvna": source, "stages": source})
        return {name: hasher.of_stage(name) for name in HASHED}

    before = hashes()
    apply_edits(source, edits)
    return {name for name, now in hashes().items() if now != before[name]}


@pytest.mark.parametrize(
    ("change", "reruns"),
    [
        ("metric", {"targets", "probe", "score", "report"}),
        ("gaze format", {"split", "gaze", "targets"}),
        ("family", {"encode", "adapt", "extract", "probe"}),
        ("method", {"extract", "probe"}),
    ],
)
def test_an_addition_touches_two_files_and_neither_reconverts_nor_retrains(source, change, reruns):
    assert len({path for path, _, _ in ADDITIONS[change]}) <= 2
    changed = stages_changed_by(source, ADDITIONS[change])
    assert not changed & COSTLY
    assert changed <= reruns
    assert changed


def test_comments_docstrings_and_layout_change_no_hash(source):
    edits = [
        ("hvna/io.py", "def say(", "# A comment.\n\n\ndef   say("),
        ("hvna/io.py", "Bad input.", "Wrong input."),
        ("hvna/models/settings.py", "Its answers.", "All of its answers."),
    ]
    assert stages_changed_by(source, edits) == set()


@pytest.mark.parametrize(
    ("edit", "stages"),
    [
        (("hvna/models/mcan.py", "1e-12", "1e-11"), {"train", "finetune", "extract", "probe"}),
        (
            ("hvna/data/features/from_images.py", "0.2, 10", "0.2, 10.0"),
            {"convert"},
        ),  # a late import
        (("hvna/data/demo/__init__.py", '."""', '."""\nSEED = 1'), {"demo"}),
        (("hvna/report/page/templates/style.css", "{", "{ "), {"report"}),
    ],
)
def test_an_edit_to_the_code_reaches_the_stages_that_use_it(source, edit, stages):
    assert stages <= stages_changed_by(source, [edit])


@pytest.mark.parametrize("name", HASHED)
def test_a_stage_is_keyed_on_its_code_and_settings_and_cannot_read_the_others(name):
    stage = pipeline()["stages"][name]
    assert f"data/code/{name}.json" in stage["deps"]
    assert name == "demo" or f"data/settings/{name}.json" in stage["deps"]
    assert name == "demo" or "params" not in stage  # DVC would read them after the stage
    assert "hvna.pipeline.settings" not in CodeHasher().of_stage(name)


def test_a_stage_gets_no_raw_folder_that_it_is_not_keyed_on(tmp_path):
    workspace = Workspace(stage="report", raw_folder=tmp_path, compute={})
    assert workspace.raw("images") == tmp_path / "images"
    with pytest.raises(LookupError, match="gaze"):
        workspace.raw("gaze")


# Each may import those before it.
LAYERS = """
    startup io store torch_files config resume compute matmul hub attention maps metrics data
    models methods analysis training report pipeline notebook explain score_arrays cli
"""


def test_imports_run_one_way():
    order = LAYERS.split()
    for path in (ROOT / "hvna").rglob("*.py"):
        own = path.relative_to(ROOT / "hvna").parts[0].removesuffix(".py")
        for imported in re.findall(r"from hvna(?:\.| import )(\w+)", path.read_text()):
            assert own == "__init__" or order.index(imported) <= order.index(own), path
