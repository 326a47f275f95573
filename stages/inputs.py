"""Fix the settings of this run, and list the content of all that it reads from outside."""

from pathlib import Path

from hvna.core.errors import exit_on_error
from hvna.core.files import replacing, write_json
from hvna.core.params import Params
from hvna.core.preset import Study, load_run, raw_folder
from hvna.datasets.split import plan_holdout
from hvna.guards import refuse_foreign_files, stamp_inputs
from hvna.inputs import feature_files, fix_settings, model_files
from hvna.manifest import Hasher
from hvna.models.names import TRAINED_HERE, resolve_name
from hvna.training.plan import plan_training
from stages.common import MANIFESTS, SETTINGS


def main(params: Params, study: Study) -> None:
    refuse_foreign_files()
    parts = {"model": model_files(params, study), "features": feature_files(params, study)}
    for name in ("questions", "images", "gaze"):
        parts[name] = {name: raw_folder(params, study, name)}
    parts["priors"] = {"prior.path": params.prior.path.expanduser()} if params.prior.path else {}
    name = resolve_name(params.model.name, study.model)
    plan = (
        plan_training(name, params, study).model_dump(mode="json") if name in TRAINED_HERE else {}
    )
    stamp_inputs(parts)
    hasher = Hasher(Path("data/hashes.json"))
    with replacing(MANIFESTS) as scratch:
        # Stages depend on these, not on the params, so `auto` and its meaning share a cache.
        write_json(scratch / "model_name.json", name)
        write_json(scratch / "plan.json", plan)
        write_json(scratch / "holdout.json", plan_holdout(params, study).model_dump())
        for name, paths in parts.items():
            manifest = {label: hasher.manifest(path) for label, path in paths.items()}
            write_json(scratch / f"{name}.json", manifest)
    hasher.save()
    fix_settings(SETTINGS, params, study)


if __name__ == "__main__":
    with exit_on_error():
        main(*load_run())
