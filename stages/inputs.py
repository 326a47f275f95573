"""Check the params, and list the content of everything that the run reads from outside."""

from pathlib import Path

from hvna.core.files import replacing, write_json
from hvna.core.params import Params, Study, raw_folder
from hvna.inputs import feature_files, model_files
from hvna.manifest import Hasher
from hvna.models.names import resolve_name
from stages.common import MANIFESTS, run


def main(params: Params, study: Study) -> None:
    parts = {"model": model_files(params, study), "features": feature_files(params, study)}
    for name in ("questions", "images", "gaze"):
        parts[name] = {name: raw_folder(params, study, name)}
    hasher = Hasher(Path("data/hashes.json"))
    with replacing(MANIFESTS) as scratch:
        # Stages depend on this and not on the param, so that `auto` and its meaning share a cache.
        write_json(scratch / "model_name.json", resolve_name(params.model.name, study.model))
        for name, paths in parts.items():
            manifest = {label: hasher.manifest(path) for label, path in paths.items()}
            write_json(scratch / f"{name}.json", manifest)
    hasher.save()


if __name__ == "__main__":
    run(main)
