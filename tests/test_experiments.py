"""A series of experiments and the user's settings. tests/test_pipeline.py runs one through DVC."""

from pathlib import Path

import pytest
import yaml

from hvna.io import InputError
from hvna.pipeline import experiments
from hvna.pipeline.settings import load_settings_here
from tests.helpers import edit_yaml, hvna


class FakeDvc:
    """Keeps each experiment's settings, and leaves them in params.yaml as DVC does."""

    def __init__(self):
        self.runs, self.fails_at = {}, None

    def __call__(self, _, command, *arguments, capture=False):
        if command == "run":
            params, _ = load_settings_here(arguments[3::2])
            Path("params.yaml").write_text(yaml.safe_dump(params.model_dump(mode="json")))
            if self.fails_at == len(self.runs):
                raise KeyboardInterrupt
            assert arguments[1] not in self.runs
            self.runs[arguments[1]] = params
        elif command == "remove":
            del self.runs[arguments[1]]
        elif command == "rename":
            self.runs[arguments[2]] = self.runs.pop(arguments[1])
        return "\n".join(self.runs)


@pytest.fixture
def dvc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hvna("init", ".")
    monkeypatch.setattr(experiments, "_dvc", fake := FakeDvc())
    return fake


def test_two_series_in_a_row_are_each_what_was_asked_for(dvc, capsys):
    edit_yaml(Path("params.yaml"), remap={"sigma": 3}, data={"root": "/my data"})
    before = Path("params.yaml").read_bytes()
    first = experiments.run_supervision(["model.name=san"], "1 2", "", False)
    second = experiments.run_supervision(["model.feature=region"], "1,2", "", False)
    assert len(dvc.runs) == 24
    assert {dvc.runs[name].model.name for name in first} == {"san"}
    assert {dvc.runs[name].model.name for name in second} == {"auto"}
    assert second[0] == "demo-mcan-region-multitask-human-1"
    assert {(one.remap.sigma, str(one.data.root)) for one in dvc.runs.values()} == {
        (40, "/my data")
    }
    assert "differs from the last commit in remap.sigma (3 and 40)" in capsys.readouterr().out
    assert Path("params.yaml").read_bytes() == before


def test_an_experiment_is_replaced_only_when_asked_and_once_the_new_one_has_run(dvc):
    experiments.run_thesis(["gqa-air"], [], False)
    with pytest.raises(InputError, match="already experiments called gqa-air-region"):
        experiments.run_thesis(["vqa2-mhug", "gqa-air"], ["seed=5"], False)
    before, dvc.fails_at = Path("params.yaml").read_bytes(), 4
    with pytest.raises(KeyboardInterrupt):
        experiments.run_thesis(["gqa-air"], ["seed=5"], True)
    assert [one.seed for one in dvc.runs.values()] == [0] * 4
    assert Path("params.yaml").read_bytes() == before
    dvc.fails_at = None
    (names,) = experiments.run_thesis(["gqa-air"], ["seed=5"], True)
    assert {name: one.seed for name, one in dvc.runs.items()} == dict.fromkeys(names, 5)


def test_what_would_mislead_is_refused_before_any_run(dvc):
    assert "sets seed itself" in hvna("supervision", "-S", "seed=1").output
    assert "different whole numbers" in hvna("supervision", "--seeds", "1 1").output
    assert "Did you mean 'feature'" in hvna("supervision", "-S", "model.featur=grid").output
    edit_yaml(Path("studies/demo.yaml"), train={"epochs": 1})
    assert "differs from the last commit in train.epochs (1 and 6)" in hvna("supervision").output
    Path(".dvc/tmp/hvna-settings").mkdir()
    assert "another series is running" in hvna("thesis", "gqa-air").output
    assert not dvc.runs
