"""Check the params, and list the content of everything that the run reads from outside."""

from pathlib import Path

from hvna.core.files import replacing, write_json
from hvna.core.params import Params, Study, raw_folder
from hvna.inputs import feature_files, model_files
from hvna.manifest import Hasher
from stages.common import MANIFESTS, run


def main(params: Params, study: Study) -> None:
    parts = {"model": model_files(params, study), "features": feature_files(params, study)}
    for name in ("questions", "images", "gaze"):
        parts[name] = {name: raw_folder(params, study, name)}
    hasher = Hasher(Path("data/hashes.json"))
    with replacing(MANIFESTS) as scratch:
        for name, paths in parts.items():
            manifest = {label: hasher.manifest(path) for label, path in paths.items()}
            write_json(scratch / f"{name}.json", manifest)
    hasher.save()


if __name__ == "__main__":
    run(main)
