"""An OpenVQA or mcan-vqa checkpoint in place of training."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from hvna.data.features.settings import FROM_IMAGES, FeatureKind
from hvna.data.features.store import Stores
from hvna.data.vqa import read_vqa_texts
from hvna.io import InputError, find_file, read_json, read_text
from hvna.models.mcan import Mcan, McanConfig, McanSize
from hvna.models.settings import CheckpointSettings, Loss
from hvna.models.trained import TrainedModel
from hvna.models.vocabulary import Vocabulary, list_words
from hvna.torch_files import load_tensors

# The VQA checkpoints' words are not stored anywhere: they are those of these files, in order.
_VQA_WORD_FILES = (
    "v2_OpenEnded_mscoco_train2014_questions.json",
    "v2_OpenEnded_mscoco_val2014_questions.json",
    "v2_OpenEnded_mscoco_test2015_questions.json",
    "VG_questions.json",
)


# Applied in order, from their names to ours.
_RENAMES = {
    r"^module\.": "",
    r"^(adapter\.frcn_linear|img_feat_linear)": "project.region",
    r"^adapter\.grid_linear": "project.grid",
    r"^adapter\.bbox_linear": "box",
    r"^backbone\.enc_list\.(\d+)\.norm2": r"encoder.\1.residual.norm",
    r"^backbone\.enc_list": "encoder",
    r"^backbone\.dec_list": "decoder",
    r"\.norm1": ".own.residual.norm",
    r"\.norm2": ".guided.residual.norm",
    r"\.norm3": ".residual.norm",
    r"\.mhatt2": ".guided",
    r"\.mhatt1?": ".own",
    r"\.ffn\.mlp": ".feed_forward",
    r"^attflat_lang": "reduce_words",
    r"^attflat_img": "reduce_image",
    r"\.mlp": ".score",
    r"\.fc\.linear": ".hidden",
    r"\.linear_q": ".query",
    r"\.linear_k": ".key",
    r"\.linear_v": ".value",
    r"\.linear_merge": ".merge",
    r"\.linear": ".out",
    r"^proj_norm": "fuse",
    r"^proj\.": "classify.",
    r"\.a_2$": ".weight",
    r"\.b_2$": ".bias",
}


def import_checkpoint(
    settings: CheckpointSettings, stores: Stores, max_words: int, loss: Loss
) -> TrainedModel:
    network, words, answers = read_checkpoint(settings, list(stores))
    for kind, store in stores.items():
        size = network.config.feature_sizes[kind]
        if store.size != size or store.source.startswith(FROM_IMAGES):
            raise InputError(
                f"{settings.path} was trained on published {kind} features of size {size}, not on "
                f"these ({store.source}, size {store.size}). Use the published ones."
            )
    return TrainedModel(network, Vocabulary(words, answers, max_words), stores, loss=loss)


def read_checkpoint(
    settings: CheckpointSettings, kinds: Sequence[FeatureKind]
) -> tuple[Mcan, list[str], list[str]]:
    """The network, its words and its answers."""
    files = (settings.path, settings.vocabulary, settings.answers)
    path, words_path, answers_path = (file.expanduser() for file in files if file)
    network, is_mcan_vqa = _read_network(path, settings.heads)
    if (needed := network.config.feature_sizes.keys()) != set(kinds):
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
    if network.config.size.hidden_size % heads:
        raise InputError(
            f"{path} has hidden size {network.config.size.hidden_size}. Correct checkpoint.heads."
        )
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


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def from_openvqa(state_dict: dict[str, Tensor], heads: int = 8) -> Mcan:
    """An MCAN with these weights. Their shapes give every size but the number of heads."""
    weights = {_our_name(name): tensor for name, tensor in state_dict.items()}
    shapes = {name.removesuffix(".weight"): tensor.shape for name, tensor in weights.items()}
    feature_sizes: dict[FeatureKind, int] = {"region": shapes["project.region"][1]}
    if "box" in shapes:
        feature_sizes["region"] -= shapes["box"][0]
    if "project.grid" in shapes:
        feature_sizes["grid"] = shapes["project.grid"][1]
    size = McanSize(
        hidden_size=shapes["project.region"][0],
        layers=sum(name.endswith("guided.query") for name in shapes),
        heads=heads,
        embedding_size=shapes["embedding"][1],
        feed_forward=shapes["encoder.0.feed_forward.hidden"][0],
        reduction=shapes["reduce_image.score.hidden"][0],
        fused=shapes["classify"][1],
    )
    config = McanConfig(
        size=size,
        words=shapes["embedding"][0],
        answers=shapes["classify"][0],
        feature_sizes=feature_sizes,
        box_features="box" in shapes,
        box_size=shapes["box"][0] if "box" in shapes else None,
    )
    model = Mcan(config)
    model.load_state_dict(weights)
    return model.eval()
