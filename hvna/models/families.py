"""The pretrained families, and loading one. To add a decoder-only family, list it in `FAMILIES`,
with a function that says which pixels its image tokens stand for.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import transformers
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hvna.attention import cell_boxes
from hvna.compute import pick_device
from hvna.hub import Pretrained
from hvna.io import InputError
from hvna.models.base import Boxes, Capabilities, InputImage, VQAModel
from hvna.models.blip import Blip
from hvna.models.decoder import Decoder
from hvna.models.info import ModelInfo
from hvna.models.settings import GenerationSettings


def squeezed(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """The whole image, squeezed to a square of patches."""
    return cell_boxes(*_patches(inputs, config))


def tiled(image: Image.Image, inputs: Any, processor: Any, config: Any) -> Boxes:
    """Tiles row by row, then the whole image as a thumbnail."""
    within = cell_boxes(*np.array(_patches(inputs, config)) // config.scale_factor)
    labels = re.findall(r"<row_(\d+)_col_(\d+)>", processor.decode(inputs["input_ids"][0]))
    tiles = list(cell_boxes(*map(int, labels[-1]))) if labels else []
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


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    architectures: tuple[str, ...]
    """As in a model's config.json."""
    boxes: Callable[[Image.Image, Any, Any, Any], Boxes]
    """In token order, from the image, what the processor made of it, the processor and the config.
    Padding lies outside 0 to 1."""
    processor: str
    """The name of its class in transformers."""
    processor_settings: Callable[[Any], dict[str, Any]] = lambda config: {}
    """What the processor must know of the config, which older folders leave out."""
    image_processor: str | None = None
    """The name of its class, where the folders' own is not to be trusted."""
    limit_pixels: Callable[[Any, int | None], int] | None = None
    """Sets the image processor to a limit, or to a safe one, and gives the limit that holds. None
    if the model has one resolution."""
    model: type[Blip | Decoder] = Decoder
    default_method: str = "raw"
    """docs/pretrained.md has the measurements behind these."""
    training_data: str = ""


FAMILIES = (
    Family(
        name="BLIP",
        architectures=("BlipForQuestionAnswering",),
        boxes=squeezed,
        processor="BlipProcessor",
        model=Blip,
        default_method="contrast",
        # From configs/vqa.yaml in salesforce/BLIP.
        training_data="BLIP's published recipe trains on VQA v2 train and val, and Visual Genome.",
    ),
    Family(
        name="SmolVLM",
        architectures=("Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"),
        boxes=tiled,
        limit_pixels=fewer_tiles,
        processor="Idefics3Processor",  # SmolVLM2's only adds video, and dependencies for it
        processor_settings=lambda config: {
            "image_seq_len": (config.vision_config.image_size // config.vision_config.patch_size)
            ** 2
            // config.scale_factor**2
        },
        default_method="gradient",
    ),
    Family(
        name="LLaVA-1.5",
        architectures=("LlavaForConditionalGeneration",),
        boxes=cropped,
        processor="LlavaProcessor",
        processor_settings=lambda config: {
            "patch_size": config.vision_config.patch_size,
            "vision_feature_select_strategy": config.vision_feature_select_strategy,
            "num_additional_image_tokens": 1,  # the class token
        },
    ),
    Family(
        name="Qwen2.5-VL",
        architectures=("Qwen2_5_VLForConditionalGeneration",),
        boxes=merged,
        limit_pixels=fewer_patches,
        processor="Qwen2_5_VLProcessor",
        image_processor="Qwen2VLImageProcessorPil",  # they name one that transformers has dropped
    ),
)


def load_pretrained(
    setting: str, name: str, revision: str | None, generation: GenerationSettings
) -> tuple[VQAModel, ModelInfo]:
    families = {name: family for family in FAMILIES for name in family.architectures}
    found = Pretrained.find(setting, name, families, revision)
    family = families[found.architecture]
    config = (found.base or found).load(transformers.AutoConfig)
    processor = _load_processor(found, family, config)
    max_pixels = None
    if family.limit_pixels:
        limit = None if generation.max_pixels == "auto" else generation.max_pixels
        max_pixels = family.limit_pixels(processor.image_processor, limit)
    dtype = usual_dtype(config) if generation.dtype == "auto" else generation.dtype
    network = found.load_network(getattr(transformers, found.architecture), dtype)
    network.requires_grad_(False).to(pick_device())

    def process(image: InputImage, **text: Any) -> tuple[dict[str, Tensor], Boxes]:
        pixels = image.rgb()
        try:
            inputs = processor(images=[pixels], **text, return_tensors="pt")
        except ValueError as error:
            raise InputError(f"{image} is not an image that the model takes ({error}).") from error
        return dict(inputs.to(network.device)), family.boxes(pixels, inputs, processor, config)

    model = family.model(network, processor, process, capabilities_of(family, config), generation)
    info = ModelInfo(
        name=name,
        revision=found.revision,
        family=family.name,
        dtype=dtype,
        training_data=family.training_data,
    )
    if max_pixels:
        info = info.updated(max_pixels=max_pixels)
    if found.base:
        info = info.updated(base={"name": found.base.name, "revision": found.base.revision})
    return model, info


def usual_dtype(config: Any) -> str:
    """In float32 a model of 7 billion weights takes 28 GB. The machine has no say in the choice."""
    text = config.text_config
    in_layers = 12 * text.num_hidden_layers * text.hidden_size**2  # roughly
    return "bfloat16" if in_layers > 1.5e9 else "float32"


def capabilities_of(family: Family, config: Any) -> Capabilities:
    # Some quantised kernels pass no gradient back, with only a warning.
    is_quantised = bool(getattr(config, "quantization_config", None))
    text = config.text_config
    return Capabilities(
        gives={"log_probs", "masks"} if is_quantised else {"log_probs", "masks", "gradients"},
        limitation="its weights are quantised" if is_quantised else "",
        layers_and_heads=(text.num_hidden_layers, text.num_attention_heads),
        default_method=family.default_method,
        batch_size=16,
        settings=family.model.SETTINGS,
    )


def _load_processor(found: Pretrained, family: Family, config: Any) -> Any:
    """The model's own, but for any part for video, which would need torchvision."""

    class ForImages(getattr(transformers, family.processor)):  # type: ignore[misc]
        from_pretrained = transformers.ProcessorMixin.get_processor_dict  # only its settings

        def check_argument_for_proper_class(self, name: str, part: Any) -> Any:
            return part is None or super().check_argument_for_proper_class(name, part)

    # An adapter's folder may have some of the parts, and its base the others.
    pixels = found.having("preprocessor_config.json", "processor_config.json")
    words = found.having("tokenizer.json", "tokenizer.model", "vocab.txt", "vocab.json")
    settings = pixels.load(ForImages)[0] | family.processor_settings(config)
    # Pillow's backend, so that pixels do not depend on whether torchvision is installed.
    if family.image_processor:
        settings["image_processor"] = pixels.load(getattr(transformers, family.image_processor))
    else:
        settings["image_processor"] = pixels.load(transformers.AutoImageProcessor, backend="pil")
    settings["tokenizer"] = tokenizer = words.load(transformers.AutoTokenizer)
    settings["video_processor"] = None
    settings["chat_template"] = settings.get("chat_template") or tokenizer.chat_template
    with found.loading():
        return ForImages.from_dict(settings)
