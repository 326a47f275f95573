"""Train a pretrained model's adapter on human attention. Constant bytes if none is asked for."""

from hvna.config import Seed
from hvna.data.images import find_image_files
from hvna.io import replacing
from hvna.models.info import read_info
from hvna.models.settings import GenerationSettings
from hvna.pipeline.paths import (
    ADAPTER,
    ADAPTER_CURVES,
    BASE_MODEL,
    ENCODINGS,
    FEATURES,
    TARGETS,
)
from hvna.pipeline.stage import Workspace, run
from hvna.training.curves import length_of, write_curves
from hvna.training.supervision import Supervision


def main(
    workspace: Workspace, generation: GenerationSettings | None, seed: Seed, max_steps: int | None
) -> None:
    if generation is None:
        with replacing(ADAPTER) as scratch:
            write_curves(scratch / ADAPTER_CURVES.name, [])
        return

    # Imported here, since torch is slow to load.
    from hvna import compute
    from hvna.models.generative import PretrainedModel
    from hvna.models.loading import open_model
    from hvna.models.saved import save_adapter
    from hvna.training.adapters import train_adapter

    def work() -> None:
        supervision = Supervision.load(TARGETS / "adapt.parquet")
        model, _ = open_model(BASE_MODEL, FEATURES, ENCODINGS, generation)
        assert isinstance(model, PretrainedModel)
        images = find_image_files(workspace.raw("images"), supervision.images)
        checkpoints = workspace.checkpoints(BASE_MODEL, TARGETS)
        adapted, history = train_adapter(model, images, supervision, seed, max_steps, checkpoints)
        if compute.rank() == 0:
            info = read_info(BASE_MODEL).updated(
                **supervision.describe(of_adapter=True), finetuned=length_of(history), seed=seed
            )
            with replacing(ADAPTER) as scratch:
                save_adapter(scratch, info, adapted, supervision.images)
                write_curves(scratch / ADAPTER_CURVES.name, history)
            checkpoints.discard()

    compute.run_everywhere(work, __file__, workspace.compute)


if __name__ == "__main__":
    run(main)
