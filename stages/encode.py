"""Pass scored and supervised images through a pretrained vision encoder, once for all runs."""

from hvna.data.images import find_image_files
from hvna.data.questions import load_questions
from hvna.io import replacing, say, write_json
from hvna.models.choice import has_vision_encoder
from hvna.models.settings import EncodingSettings
from hvna.pipeline.paths import BASE_MODEL, ENCODINGS, SCORED, SUPERVISED
from hvna.pipeline.stage import Workspace, run


def main(workspace: Workspace, settings: EncodingSettings, for_supervision: bool) -> None:
    tables = (SCORED, SUPERVISED) if for_supervision else (SCORED,)
    images = {name for table in tables for name in load_questions(table)["image_id"]}
    files = (
        find_image_files(workspace.raw("images"), images) if has_vision_encoder(BASE_MODEL) else {}
    )
    if not files:
        with replacing(ENCODINGS) as scratch:
            write_json(scratch / "images.json", 0)
        return

    # Imported here, since torch is slow to load.
    from hvna import compute
    from hvna.models.encodings import store_encodings
    from hvna.models.loading import open_vision_encoder

    def work() -> None:
        checkpoints = workspace.checkpoints(BASE_MODEL, *tables)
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
