"""Weights in the layout of OpenVQA or of mcan-vqa."""

import re

from torch import Tensor

from hvna.core.params import FeatureKind
from hvna.models.mcan.network import Mcan, McanConfig, McanSize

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


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def from_openvqa(state_dict: dict[str, Tensor], heads: int = 8) -> Mcan:
    """An MCAN with these weights. Their shapes give every size but the number of heads."""
    weights = {_our_name(name): tensor for name, tensor in state_dict.items()}
    shapes = {name.removesuffix(".weight"): tensor.shape for name, tensor in weights.items()}
    widths: dict[FeatureKind, int] = {"region": shapes["project.region"][1]}
    if "box" in shapes:
        widths["region"] -= shapes["box"][0]
    if "project.grid" in shapes:
        widths["grid"] = shapes["project.grid"][1]
    size = McanSize(
        width=shapes["project.region"][0],
        layers=sum(name.endswith("guided.query") for name in shapes),
        heads=heads,
        word_width=shapes["embedding"][1],
        feed_forward=shapes["encoder.0.feed_forward.hidden"][0],
        reduction=shapes["reduce_image.score.hidden"][0],
        fused=shapes["classify"][1],
    )
    config = McanConfig(
        size=size,
        words=shapes["embedding"][0],
        answers=shapes["classify"][0],
        feature_widths=widths,
        box_features="box" in shapes,
        box_width=shapes["box"][0] if "box" in shapes else None,
    )
    model = Mcan(config)
    model.load_state_dict(weights)
    return model.eval()
