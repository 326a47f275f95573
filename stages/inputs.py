"""Check the params, and list the content of the study's raw folders."""

from pathlib import Path

from hvna.core.files import replacing, write_json
from hvna.core.params import Params, Study
from hvna.manifest import Hasher
from hvna.models.names import model_folder, resolve_name
from stages.common import MANIFESTS, raw_folder, run


def main(params: Params, study: Study) -> None:
    weights = model_folder(resolve_name(params.model.name, study.model))
    hasher = Hasher(Path("data/hashes.json"))
    with replacing(MANIFESTS) as scratch:
        for name in ("questions", "features", "images", "gaze"):
            write_json(scratch / f"{name}.json", hasher.manifest(raw_folder(params, study, name)))
        write_json(scratch / "model.json", hasher.manifest(weights) if weights else {})
    hasher.save()


if __name__ == "__main__":
    run(main)
