"""Which pixels a family's image tokens stand for, and how it is given fewer."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvna.attention import cell_boxes
from hvna.io import InputError
from hvna.models.base import Boxes


def squeezed(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """The whole image, squeezed to a square of patches."""
    return cell_boxes(*_patches(inputs, config))


def tiled(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """Tiles row by row, then the whole image as a thumbnail."""
    patches, side = np.array(_patches(inputs, config)), inputs["pixel_values"].shape[-1]
    covered = patches[0] * config.vision_config.patch_size / side  # 378 of 384 in larger models
    labels = re.findall(r"<row_(\d+)_col_(\d+)>", processor.decode(inputs["input_ids"][0]))
    tiles = list(cell_boxes(*map(int, labels[-1]))) if labels else []
    return _in_tiles(covered * cell_boxes(*patches // config.scale_factor), tiles)


def tiled_by_shape(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """Likewise, in the grid that is closest to the image's shape."""
    from transformers.models.got_ocr2.image_processing_pil_got_ocr2 import get_optimal_tiled_canvas

    pixels, tiles = processor.image_processor, []
    if len(inputs["pixel_values"]) > 1:
        sizes = image.size[::-1], (pixels.size.height, pixels.size.width)
        columns, rows = get_optimal_tiled_canvas(*sizes, pixels.min_patches, pixels.max_patches)
        tiles = list(cell_boxes(rows, columns))
    return _in_tiles(pooled(image, inputs, processor, config), tiles)


def pooled(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """The whole image, squeezed to a square whose patches are pooled in blocks."""
    side = math.isqrt(processor.image_seq_length)
    return cell_boxes(side, side)


def _in_tiles(within: Boxes, tiles: list[NDArray[np.float64]]) -> Boxes:
    return np.vstack([_within(within, frame) for frame in (*tiles, np.array([0.0, 0, 1, 1]))])


def cropped(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """The shorter side is scaled, and the centre cut out. Some pad to a square first."""
    pixels = processor.image_processor
    side = pixels.size.shortest_edge
    if not (side and pixels.do_resize and pixels.do_center_crop):
        raise InputError(
            f"this LLaVA's {type(pixels).__name__} does not scale and crop as LLaVA-1.5's does, "
            "so hvna cannot place its tokens. Use a LLaVA-1.5 model."
        )
    size = np.array(image.size)
    pads = hasattr(pixels, "pad_to_square") and pixels.do_pad
    canvas = np.full(2, size.max()) if pads else size
    scaled, crop = side * canvas // canvas.min(), np.array(inputs["pixel_values"].shape[:1:-1])
    corner = (scaled - crop) // 2
    frame = (np.array([corner, corner + crop]) / scaled * canvas - (canvas - size) // 2) / size
    return _within(cell_boxes(*_patches(inputs, config)), frame.ravel())


def merged(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """A grid that follows the image's shape, with blocks of patches merged."""
    _, rows, columns = inputs["image_grid_thw"][0] // processor.image_processor.merge_size
    return cell_boxes(int(rows), int(columns))


def fewer_tiles(pixels: Any, limit: int | None) -> int:
    """Every image is scaled until its longer side is a whole number of tiles: four, at first."""
    tile = pixels.max_image_size["longest_edge"]
    if limit:
        side = max(1, math.isqrt(limit) // tile) * tile
        pixels.size.longest_edge = min(side, pixels.size.longest_edge)
    return int(pixels.size.longest_edge**2)


def fewer_crops(pixels: Any, limit: int | None) -> int:
    tile = pixels.size.height * pixels.size.width
    pixels.max_patches = min(pixels.max_patches, max(1, (limit or 2**40) // tile))
    return int(pixels.max_patches * tile)


def fewer_patches(pixels: Any, limit: int | None) -> int:
    """Qwen's own limit lets a phone's photograph become 15,000 tokens, so ours is 1,280."""
    token = (pixels.patch_size * pixels.merge_size) ** 2
    pixels.size.longest_edge = min(limit or 1280 * token, pixels.size.longest_edge)
    pixels.size.shortest_edge = min(pixels.size.shortest_edge, pixels.size.longest_edge)
    return int(pixels.size.longest_edge)


def _patches(inputs: Any, config: Any) -> tuple[int, int]:
    height, width = inputs["pixel_values"].shape[-2:]
    return height // config.vision_config.patch_size, width // config.vision_config.patch_size


def _within(boxes: Boxes, frame: NDArray[np.float64]) -> Boxes:
    """From fractions of `frame` to fractions of the image."""
    return np.asarray(np.tile(frame[:2], 2) + boxes * np.tile(frame[2:] - frame[:2], 2))
