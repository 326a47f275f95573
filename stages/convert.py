"""Raw features to npz shards. A pretrained model reads images and needs none."""

from hvna.core.params import Params, Study
from hvna.features.convert import convert
from hvna.features.store import kinds_of
from hvna.models.names import TRAINED_HERE, resolve_name
from stages.common import FEATURES, raw_folder, run


def main(params: Params, study: Study) -> None:
    trained_here = resolve_name(params.model.name, study.model) in TRAINED_HERE
    kinds = kinds_of(params.model.feature) if trained_here else ()
    convert(raw_folder(params, study, "features"), kinds, study.features, FEATURES)


if __name__ == "__main__":
    run(main)
