"""Machine and human maps to the size at which they are compared."""

from hvna.io import replacing
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps
from hvna.pipeline.paths import GAZE, REMAPPED, RESIZED
from hvna.pipeline.stage import Workspace, run


def main(workspace: Workspace, settings: ResizeSettings) -> None:
    paths = {name: REMAPPED / f"{name}.npz" for name in ("machine", "uniform")}
    paths["human"] = GAZE / "maps.npz"
    with replacing(RESIZED) as scratch:
        for name, path in paths.items():
            maps = Maps.load(path)
            small = resize(maps.values, settings.size, settings.method)
            metadata = maps.metadata | {"resize": settings.model_dump()}
            Maps(maps.question_ids, small, metadata).save(scratch / f"{name}.npz")


if __name__ == "__main__":
    run(main)
