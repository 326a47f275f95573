"""Pass each scored image through a pretrained model's vision encoder, once for all later runs."""

from hvna.data.images import image_files, load_images
from hvna.data.questions import load_questions
from hvna.io import replacing, say, write_json
from hvna.models.choice import has_vision_encoder
from hvna.models.settings import EncodingSettings
from hvna.pipeline.paths import BASE_MODEL, ENCODINGS, IMAGES, SCORED
from hvna.pipeline.stage import Workspace, run


def main(workspace: Workspace, settings: EncodingSettings) -> None:
    scored = set(load_questions(SCORED)["image_id"])
    images = {name: info for name, info in load_images(IMAGES).items() if name in scored}
    files = image_files(workspace.raw("images"), images)
    if not (files and has_vision_encoder(BASE_MODEL)):
        with replacing(ENCODINGS) as scratch:
            write_json(scratch / "images.json", 0)
        return

    # Imported here, since torch is slow to load.
    from hvna import compute
    from hvna.models.encodings import store_encodings
    from hvna.models.loading import open_vision_encoder

    def work() -> None:
        checkpoints = workspace.checkpoints(BASE_MODEL, SCORED, IMAGES)
        store_encodings(open_vision_encoder(BASE_MODEL, settings), files, checkpoints.folder)
        if compute.rank() == 0:
            count = len(list(checkpoints.folder.glob("*.npz")))
            write_json(checkpoints.folder / "images.json", count)
            with replacing(ENCODINGS) as scratch:
                checkpoints.folder.rename(scratch)
            say(f"Encoded {count:,} images.")

    compute.run_everywhere(work, __file__, workspace.compute)


if __name__ == "__main__":
    run(main)
