"""One question on one image: the answer, and a picture of where the model looked."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna.attention import Attention
from hvna.core.console import say
from hvna.core.errors import InputError, some
from hvna.core.params import ExtractParams, RemapParams
from hvna.datasets.images import image_id_of, load_rgb
from hvna.features.from_images import extract_alike
from hvna.features.store import FROM_IMAGES, write_shards
from hvna.hub import Pretrained, model_folder
from hvna.maps.remap import remap
from hvna.models.answering import require_finite
from hvna.models.checkpoint import load_trained, read_record
from hvna.models.names import PRETRAINED, TRAINED_HERE, resolve_source
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import tokenise
from hvna.page.drawing import FORMATS, is_our_figure, save_figure
from hvna.page.panels import explanation


def explain_image(image: Path, question: str, name: str, reading: ExtractParams, out: Path) -> None:
    if not question.strip():
        raise InputError("the question is empty.")
    if out.suffix.lower() not in FORMATS or (out.exists() and out.samefile(image)):
        raise InputError(f"--out {out} must be a {', '.join(FORMATS)} file other than the image.")
    if out.exists() and not is_our_figure(out):
        raise InputError(f"{out} exists, and this hvna did not draw it. Give another --out.")
    pixels = load_rgb(image)
    # An id such as 1 could pick up the prior of a question of the study.
    row = {"question_id": "your question", "image_id": image_id_of(image.name)}
    asked = pd.DataFrame([row | {"question": question}])
    folder = model_folder(name)
    about = read_record(folder)["about"] if folder and (folder / "model.json").exists() else None
    if folder and about and about["name"] in TRAINED_HERE:
        reading = resolve_source(about["name"], reading)
        answer, attention = _ask_ours(folder, image, asked, reading)
    elif name in (*TRAINED_HERE, "auto"):
        raise InputError(
            f"--model {name} names no weights. Give a trained one, such as data/model."
        )
    else:
        pinned = about or {"name": name, "revision": None}
        found = Pretrained.find("--model", pinned["name"], PRETRAINED, pinned["revision"])
        from hvna.models.pretrained.model import PretrainedModel  # transformers is optional

        model = PretrainedModel(found, {asked["image_id"][0]: image}, reading)
        (answer, attention), reading = next(model.answer(asked)), model.reading
        if model.cut_off:
            say(f"The answer had not ended after {reading.max_tokens} tokens, and was cut off.")
    require_finite(attention)
    painted = remap([replace(attention, image_size=pixels.size)], RemapParams(size=448))[0]
    caption = f"{name}: {reading.source} attention, layer {reading.layer}, head {reading.head}"
    save_figure(explanation(pixels, painted, attention, answer, caption), out)
    say(answer)
    say(f"Wrote {out} ({caption}).")


def _ask_ours(
    folder: Path, image: Path, asked: pd.DataFrame, reading: ExtractParams
) -> tuple[str, Attention]:
    """Features are computed if they were for training, or else found by the image's name."""
    signatures = read_record(folder)["about"]["features"]
    sources = {kind: signature.rpartition(", width")[0] for kind, signature in signatures.items()}
    with tempfile.TemporaryDirectory() as scratch:
        features = folder.resolve().with_name("features")
        if all(source.startswith(FROM_IMAGES) for source in sources.values()):
            features = Path(scratch)
            for kind, source in sources.items():
                made = extract_alike(source, {asked["image_id"][0]: image})
                write_shards(features / kind, made, source)
        model = replace(load_trained(folder, features), reading=reading)
        if features != Path(scratch):
            _use_stored_features(model, asked["image_id"][0])
        if unknown := [
            w for w in tokenise(asked["question"][0]) if w not in model.vocabulary.words
        ]:
            say(f"The model never saw these words in training: {some(unknown, 10)}.")
        return next(model.answer(asked))


def _use_stored_features(model: TrainedModel, image_id: str) -> None:
    try:
        for store in model.stores.values():
            store.require([image_id])
    except InputError as error:
        raise InputError(
            f"this model reads stored features, and there are none for image {image_id}. "
            "Give an image of its study."
        ) from error
    say(f"Using the stored features of image {image_id}, and not its pixels.")
