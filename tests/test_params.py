import ast
import inspect

import pytest

from hvna.config import Settings, load_settings
from hvna.io import InputError
from hvna.methods.catalogue import resolve_method
from hvna.methods.settings import ExtractSettings
from hvna.models.choice import choose_model
from hvna.models.settings import CheckpointSettings, McanSettings, ModelSettings, SanSettings
from hvna.models.trained import planned_capabilities
from hvna.pipeline.settings import Params, load_study
from tests.helpers import ROOT


def load(tmp_path, text):
    (tmp_path / "params.yaml").write_text(f"study: demo\n{text}")
    return load_settings(tmp_path / "params.yaml", Params)


def test_the_committed_params_are_the_defaults():
    assert load_settings(ROOT / "params.yaml", Params) == Params(study="demo")


def test_a_float_as_dvc_writes_it(tmp_path):
    assert load(tmp_path, "remap: {threshold: 2e-05}").remap.threshold == 2e-5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("remap: {sigam: 3}", "remap: unknown key 'sigam'. Did you mean 'sigma'"),
        ("zzz: 1", "unknown key 'zzz'. Use one of study, seed"),
        ("model: {feature: regions}", "model.feature: .*'grid', 'region' or 'both', not 'regions'"),
        ("remap: {sigma: 0}", "remap.sigma: .*greater than 0"),
        ("remap: {sigma: .inf}", "remap.sigma: .*finite"),
        ("remap: {size: 100000}", "remap.size: .*1024"),
        ("resize: {size: 200}", "Raise remap.size"),
        ("supervision: {holdout: 1.5}", "supervision.holdout: .*less than 1; or .*integer.*'auto'"),
        ("supervision: {holdout: 1.0}", "supervision.holdout: .*less than 1; or .*integer"),
        ("supervision: {mode: gaze_only, extend: true}", "Set extend=false"),
        ("prior: {source: files}", "prior: set path"),
        ("remap: [", "not valid YAML"),
    ],
)
def test_a_bad_param_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=r"params\.yaml.*" + message):
        load(tmp_path, text)


def test_unknown_names():
    with pytest.raises(InputError, match=r"there is no 'gqa'\. Use .*gqa-air"):
        load_study("gqa", ROOT / "studies")
    with pytest.raises(InputError, match=r"model\.name.*Did you mean 'mcan'"):
        choose_model(ModelSettings(name="MCAN"), "mcan", CheckpointSettings())


def test_a_method_that_the_model_cannot_serve_is_refused():
    san, mcan = planned_capabilities(SanSettings()), planned_capabilities(McanSettings())
    assert resolve_method(san, ExtractSettings(layer=1)).source == "stacked"
    for model, settings, message in (
        (mcan, {"head": 2}, "layer and head need source self or guided"),
        (mcan, {"source": "stacked"}, "stacked needs a stack of attention layers"),
        (san, {"source": "rollout"}, "rollout needs attention between tokens.*stacked, gradient"),
        (san, {"source": "gradeint"}, "there is no method 'gradeint'"),
    ):
        with pytest.raises(InputError, match=message):
            resolve_method(model, ExtractSettings(**settings))


def subclasses(cls):
    return [one for child in cls.__subclasses__() for one in (child, *subclasses(child))]


def test_each_setting_has_a_docstring():
    for settings in subclasses(Settings):
        body = ast.parse(inspect.getsource(settings)).body[0].body
        for line, following in zip(body, [*body[1:], None], strict=True):
            is_section = "Settings" in ast.unparse(line) or "Supervision" in ast.unparse(line)
            if isinstance(line, ast.AnnAssign) and not is_section:
                assert isinstance(following, ast.Expr), f"{settings.__name__}.{line.target.id}"


def test_a_networks_own_recipe_overrides_the_presets():
    study = load_study("vqa1-hat", ROOT / "studies")
    assert (study.recipe("san").batch_size, study.recipe("mcan").batch_size) == (100, 64)
    assert study.recipe("mcan") == load_study("vqa2-mhug", ROOT / "studies").recipe("mcan")


@pytest.mark.parametrize(
    "path", sorted((ROOT / "studies").glob("*.yaml")), ids=lambda path: path.stem
)
def test_each_preset_loads_and_each_key_is_documented(path):
    manual = (ROOT / "docs/params.md").read_text()
    for settings in (load_study(path.stem, path.parent), Params(study="demo")):
        for section, values in settings.model_dump(exclude_none=True).items():
            for key in (
                [f"{section}.{name}" for name in values] if isinstance(values, dict) else [section]
            ):
                assert f"`{key}`" in manual
