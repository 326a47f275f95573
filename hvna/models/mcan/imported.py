"""An OpenVQA or mcan-vqa checkpoint in place of training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hvna.core.errors import InputError
from hvna.core.files import find_file, read_json, read_text
from hvna.core.params import CheckpointParams, FeatureKind
from hvna.datasets.vqa import read_vqa_texts
from hvna.features.store import FROM_IMAGES, Stores
from hvna.features.torch_files import load_tensors
from hvna.models.mcan.network import Mcan
from hvna.models.mcan.openvqa import from_openvqa
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary, list_words

# The VQA checkpoints' words are not stored anywhere: they are those of these files, in order.
_VQA_WORD_FILES = (
    "v2_OpenEnded_mscoco_train2014_questions.json",
    "v2_OpenEnded_mscoco_val2014_questions.json",
    "v2_OpenEnded_mscoco_test2015_questions.json",
    "VG_questions.json",
)


def import_checkpoint(params: CheckpointParams, stores: Stores, max_words: int) -> TrainedModel:
    network, words, answers = read_checkpoint(params, list(stores))
    for kind, store in stores.items():
        width = network.config.feature_widths[kind]
        if store.width != width or store.source.startswith(FROM_IMAGES):
            raise InputError(
                f"{params.path} was trained on published {kind} features of width {width}, not on "
                f"these ({store.source}, width {store.width}). Use the published ones."
            )
    return TrainedModel(network, Vocabulary(words, answers, max_words), stores)


def read_checkpoint(
    params: CheckpointParams, kinds: Sequence[FeatureKind]
) -> tuple[Mcan, list[str], list[str]]:
    """The network, its words and its answers."""
    files = (params.path, params.vocabulary, params.answers)
    path, words_path, answers_path = (file.expanduser() for file in files if file)
    network, is_mcan_vqa = _read_network(path, params.heads)
    if (needed := network.config.feature_widths.keys()) != set(kinds):
        feature = "both" if len(needed) == 2 else "region"
        raise InputError(f"{path} reads other features. Set model.feature={feature}.")
    words = _read_words(words_path, is_mcan_vqa)
    answers = _read_names(answers_path, 0)
    for file, names, count in (
        (words_path, words, network.config.words),
        (answers_path, answers, network.config.answers),
    ):
        if len(names) != count:
            raise InputError(
                f"{file} gives {len(names):,} entries, but {path} was trained with {count:,}. "
                "Use the files that it was trained with."
            )
    if words[:2] != ["PAD", "UNK"]:
        raise InputError(f"{words_path} must start with PAD and UNK. Is it the answers' file?")
    return network, words, answers


def _read_network(path: Path, heads: int) -> tuple[Mcan, bool]:
    saved = load_tensors(path)
    try:
        weights = saved.get("state_dict", saved)
        network = from_openvqa(weights, heads)
    except (AttributeError, KeyError, IndexError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not an MCAN checkpoint of OpenVQA or mcan-vqa: its weights have other "
            "names or shapes. Check checkpoint.path."
        ) from error
    if network.config.size.width % heads:
        raise InputError(f"{path} has width {network.config.size.width}. Correct checkpoint.heads.")
    return network, any("img_feat_linear" in name for name in weights)


def _read_words(path: Path, is_mcan_vqa: bool) -> list[str]:
    if not path.is_dir():
        return _read_names(path, 2)
    fix = "The checkpoint's words come from it; see docs/checkpoints.md."
    files = [find_file(path, name, fix=fix) for name in _VQA_WORD_FILES]
    words = list_words(text for file in files for text in read_vqa_texts(file))
    return [word for word in words if not (is_mcan_vqa and word == "CLS")]


def _read_names(path: Path, part: int) -> list[str]:
    """Names by index. In OpenVQA's files, item `part` of a list maps each name to its index."""
    if path.suffix.lower() != ".json":
        return read_text(path).splitlines()
    names: Any = read_json(path, object)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return names
    if isinstance(names, list) and len(names) > part:
        names = names[part]
    if not isinstance(names, dict) or set(map(str, names.values())) != set(
        map(str, range(len(names)))
    ):
        raise InputError(f"{path} does not number its entries from 0. See docs/checkpoints.md.")
    return sorted(names, key=lambda name: int(names[name]))
