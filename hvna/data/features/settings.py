"""Where a study's features come from, and how they are stored."""

from typing import Literal

from hvna.config import Settings

FeatureKind = Literal["region", "grid"]
FROM_IMAGES = "images:"  # starts the name of features that hvna computed


class FeatureSettings(Settings):
    region: Literal["auto", "gqa_h5", "tsv", "npz"] = "auto"
    """The format of the region features, where the folder holds several."""
    grid: Literal["auto", "gqa_h5", "npz", "pth", "vgg_h5"] = "auto"
    """Likewise for the grid features."""
    from_images: bool = False
    """Whether to compute features from the images when the folder is empty."""
    backbone: str = "microsoft/resnet-50"
    """The ResNet that computes grid features: a hub id or a folder."""
    cells: Literal[7, 14] = 7
    """Cells a side of a computed grid."""
    detector: str = "facebook/detr-resnet-50"
    """The DETR that computes region features."""
    dtype: Literal["float16", "float32"] = "float16"
    """Of the shards."""
