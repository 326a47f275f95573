"""Finding a pretrained model. Remote code is never trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from safetensors import SafetensorError

from hvna.core.errors import InputError
from hvna.core.files import read_json
from hvna.core.store import Notes
from hvna.models.names import model_folder

SUPPORTED = ("BlipForQuestionAnswering",)


def identify(name: str) -> Notes:
    """The model's name and, on the hub, the commit that extraction will load."""
    if find_spec("transformers") is None:
        raise InputError(
            f"model.name={name} needs transformers. Run `pip install -e '.[pretrained]'`."
        )
    from huggingface_hub import hf_hub_download

    folder = model_folder(name)
    with loading(name):
        path = folder / "config.json" if folder else Path(hf_hub_download(name, "config.json"))
        config = read_json(path, dict[str, object])
    architectures = config.get("architectures")
    if not isinstance(architectures, list) or not set(architectures) & set(SUPPORTED):
        raise InputError(
            f"model.name={name} is a {architectures or config.get('model_type')} model. "
            f"Use one of these: {', '.join(SUPPORTED)}."
        )
    # The hub's cache keeps each file under snapshots/<commit>/.
    return {"name": name, "revision": None if folder else path.parent.name}


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model.name={name} could not be loaded ({cause}). Check the spelling and the "
            "network, or give the folder of a complete saved model."
        ) from error
