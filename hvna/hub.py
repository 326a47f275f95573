"""Pretrained models, from the hub or from a folder. Remote code is never trusted."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from hvna.io import InputError, find_files, read_json, some

_ADAPTER = "adapter_config.json"
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "non_lora_trainables.*")
# What starts with a usual name for a folder of models is meant as a path.
_HUB_ID = re.compile(
    r"(?!(models?|checkpoints?|ckpts?|outputs?|weights|runs)/)\w[\w.-]*(/[\w.-]+)?"
)
_LOADING_ERRORS = (ImportError, OSError, ValueError, RuntimeError, KeyError, SafetensorError)
_ABOUT_THE_HUB = re.compile(r"(?:\. |, )[^.]*(?:huggingface|Hub\b|internet)")


def model_folder(name: str) -> Path | None:
    """The folder that a model's name points at, if it is not a hub id."""
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else None


def adapter_base(folder: Path) -> str | None:
    """The model that the folder's adapter was trained on, if it has an adapter."""
    if not (folder / _ADAPTER).exists():
        return None
    name = str(read_json(folder / _ADAPTER, dict[str, Any]).get("base_model_name_or_path") or "")
    # A relative path is from where training ran, which is usually a folder above.
    near = (place / name for place in (*folder.absolute().parents[:3], Path()))
    return str(next((path for path in near if name and path.is_dir()), name))


@dataclass(frozen=True)
class Pretrained:
    param: str  # the setting that names it, for messages
    name: str
    revision: str | None  # the hub's commit; None for a folder
    architecture: str = ""
    base: "Pretrained | None" = None  # what it is an adapter of

    @classmethod
    def find(
        cls, param: str, name: str, architectures: Collection[str] = (), revision: str | None = None
    ) -> Self:
        """Pin `name` to a revision, by default its current one. `architectures` may limit it."""
        cls.require_transformers(param, name)
        folder, wanted = model_folder(name), cls(param, name, revision)
        if not folder and (Path(name).exists() or not _HUB_ID.fullmatch(name)):
            raise InputError(f"{param}={name} is no folder. Give the folder of a saved model.")
        adapter = wanted._adapter_file()
        with wanted.loading():
            path = adapter or wanted.file("config.json")
            config = read_json(path, dict[str, Any])
        # The hub's cache keeps each file under snapshots/<commit>/.
        revision = None if folder else path.parent.name
        if adapter:
            setting = f"{adapter}: base_model_name_or_path"
            base = cls.find(setting, _base(adapter), architectures, config.get("revision"))
            return cls(param, name, revision, base.architecture, base)
        listed = config.get("architectures")
        found = listed[0] if isinstance(listed, list) and listed else config.get("model_type")
        if architectures and found not in architectures:
            raise InputError(
                f"{param}={name} is a {found} model. Use one of these: {', '.join(architectures)}."
            )
        backbone = config.get("backbone_config")
        # Older configs only name their backbone, and that means timm's.
        by_timm = backbone["model_type"] == "timm_backbone" if backbone else config.get("backbone")
        if by_timm and find_spec("timm") is None:
            raise InputError(
                f"{param}={name} needs timm and a torchvision that matches torch: "
                "pip install 'hvna[detector]'"
            )
        return cls(param, name, revision, str(found))

    @staticmethod
    def require_transformers(param: str, name: str) -> None:
        if find_spec("transformers") is None:
            raise InputError(f"{param}={name} needs transformers: pip install 'hvna[pretrained]'")

    def _adapter_file(self) -> Path | None:
        """An adapter is applied or refused: results without it would be the base model's."""
        folder = model_folder(self.name)
        if not folder:
            return self.file(_ADAPTER) if self.has(_ADAPTER) else None
        found = find_files(folder, _ADAPTER, "adapter_model.*")
        if not found:
            return None
        if (folder / _ADAPTER).exists() and not any(any(folder.glob(one)) for one in _WEIGHTS):
            return folder / _ADAPTER
        raise InputError(
            f"{self.param}={self.name} holds an adapter, in "
            f"{some(dict.fromkeys(path.parent for path in found))}, and hvna cannot tell whether "
            f"to apply it. Give a folder with only the adapter and its {_ADAPTER}, or one with "
            "only a whole model, such as peft's merge_and_unload() gives."
        )

    def has(self, *names: str) -> bool:
        """Whether it has any of these files."""
        for name in names:
            with suppress(OSError, ValueError):
                if self.file(name).exists():
                    return True
        return False

    def having(self, *names: str) -> "Pretrained":
        """This model if it has one of these files of a processor's, or else its base."""
        if self.base and not self.has(*names):
            return self.base.having(*names)
        if model_folder(self.name) and not self.has(*names):
            raise InputError(
                f"{self.param}={self.name} has no {names[0]}. Trainer's checkpoints leave it out: "
                "save the processor there too, with processor.save_pretrained()."
            )
        return self

    def file(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        folder = model_folder(self.name)
        return (
            folder / name
            if folder
            else Path(hf_hub_download(self.name, name, revision=self.revision))
        )

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except _LOADING_ERRORS as error:
            cause = str(error).strip().partition("\n")[0][:300]
            if model_folder(self.name):
                cause = _ABOUT_THE_HUB.split(cause)[0]
                problem = f"could not be loaded ({cause}). Give the folder of a whole saved model."
            else:
                problem = (
                    f"is no folder, and could not be loaded from the hub ({cause}). Check the "
                    "spelling and the network, or give the folder of a whole saved model."
                )
            raise InputError(f"{self.param}={self.name} {problem}") from error

    def load(self, loader: Any, **options: Any) -> Any:
        """A processor, or anything else with transformers' `from_pretrained`."""
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        with self.loading():
            source = model_folder(self.name) or self.name
            options |= {"revision": self.revision, "trust_remote_code": False}
            return loader.from_pretrained(source, **options)

    def load_network(self, loader: Any, dtype: str = "float32") -> Any:
        from hvna.matmul import speed_up_products  # imports torch

        if self.base:
            network = self._with_adapter(self.base._load_whole(loader, dtype))
        else:
            network = self._load_whole(loader, dtype)
        speed_up_products(network)
        return network

    def _load_whole(self, loader: Any, dtype: str) -> Any:
        network, found = self.load(loader, dtype=dtype, output_loading_info=True)
        if missing := sorted(found["missing_keys"]):  # transformers fills them with random numbers
            raise InputError(
                f"{self.param}={self.name} has no weights for {some(missing)}. Get it again."
            )
        return network.eval()

    def _with_adapter(self, network: Any) -> Any:
        with self.loading(), warnings.catch_warnings(action="ignore"):
            from peft import PeftConfig, PeftModel

            folder = str(self.file(_ADAPTER).parent)
            if not self.has("adapter_model.safetensors", "adapter_model.bin"):
                raise FileNotFoundError("it has no adapter_model.safetensors")
            adapted = PeftModel(network, PeftConfig.from_pretrained(folder))
            loaded = adapted.load_adapter(folder, "default", torch_device="cpu")
        # peft only warns of these, and leaves those layers as they were.
        if unmatched := [*loaded.unexpected_keys, *loaded.missing_keys]:
            raise InputError(
                f"{self.param}={self.name}: the adapter does not fit its base model, as in "
                f"{some(unmatched, 2)}. Merge it with the versions that trained it, and save that."
            )
        return adapted.merge_and_unload().eval()


def _base(adapter: Path) -> str:
    name, kind = adapter_base(adapter.parent), read_json(adapter, dict[str, Any]).get("peft_type")
    if kind != "LORA" or not name or adapter_base(Path(name)) is not None:
        raise InputError(
            f"{adapter} is not a LoRA adapter that names a whole model as its base. Merge it into "
            "the model with peft's merge_and_unload(), and save that."
        )
    return name
