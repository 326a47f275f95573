"""Raw features, or images, to npz shards. A model that reads images wants none."""

from hvna.data.features.convert import convert
from hvna.data.features.settings import FeatureKind, FeatureSettings
from hvna.pipeline.paths import FEATURES
from hvna.pipeline.stage import Workspace, run


def main(
    workspace: Workspace, wanted: dict[FeatureKind, str | None], settings: FeatureSettings
) -> None:
    raw = workspace.raw("features")
    # Where features are computed from the images, the features' manifest lists the images.
    convert(raw, raw.with_name("images"), wanted, settings, FEATURES)


if __name__ == "__main__":
    run(main)
