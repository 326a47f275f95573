"""The pretrained families, and loading one. To add a decoder-only family, list it in `FAMILIES`,
with a function in geometry.py that says which pixels its image tokens stand for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import transformers
from PIL import Image
from torch import Tensor

from hvna.compute import pick_device
from hvna.hub import Pretrained
from hvna.io import InputError
from hvna.models import geometry
from hvna.models.base import Boxes, Capabilities, InputImage, VQAModel
from hvna.models.blip import Blip
from hvna.models.decoder import Decoder, TwoWayDecoder
from hvna.models.generative import PretrainedModel
from hvna.models.info import ModelInfo
from hvna.models.lxmert import Lxmert
from hvna.models.pix2struct import Pix2Struct
from hvna.models.settings import GenerationSettings


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    architectures: tuple[str, ...]
    """As in a model's config.json."""
    boxes: Callable[[Image.Image, Any, Any, Any], Boxes] | None = None
    """In token order, from the image, what the processor made of it, the processor and the config.
    Padding lies outside 0 to 1. None if the model places its tokens itself."""
    processor: str | None = None
    """The name of its class in transformers. None if it has only a tokenizer."""
    processor_settings: Callable[[Any], dict[str, Any]] = lambda config: {}
    """What the processor must know of the config, which older folders leave out."""
    image_processor: str | None = None
    """The name of its class, where the folders' own is not to be trusted."""
    limit_pixels: Callable[[Any, int | None], int] | None = None
    """Sets the image processor to a limit, or to a safe one, and gives the limit that holds. None
    if the model has one resolution."""
    model: type[PretrainedModel] = Decoder
    default_method: str = "raw"
    """docs/pretrained.md has the measurements behind these."""
    training_data: str = ""


FAMILIES = (
    Family(
        name="BLIP",
        architectures=("BlipForQuestionAnswering",),
        boxes=geometry.squeezed,
        processor="BlipProcessor",
        model=Blip,
        default_method="influence",
        # From configs/vqa.yaml in salesforce/BLIP.
        training_data="BLIP's published recipe trains on VQA v2 train and val, and Visual Genome.",
    ),
    Family(
        name="SmolVLM",
        architectures=("Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"),
        boxes=geometry.tiled,
        limit_pixels=geometry.fewer_tiles,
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
        boxes=geometry.cropped,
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
        boxes=geometry.merged,
        limit_pixels=geometry.fewer_patches,
        processor="Qwen2_5_VLProcessor",
        image_processor="Qwen2VLImageProcessorPil",  # they name one that transformers has dropped
    ),
    Family(
        name="Qwen2-VL",
        architectures=("Qwen2VLForConditionalGeneration",),
        boxes=geometry.merged,
        limit_pixels=geometry.fewer_patches,
        processor="Qwen2VLProcessor",
        image_processor="Qwen2VLImageProcessorPil",
    ),
    Family(
        name="Qwen3-VL",
        architectures=("Qwen3VLForConditionalGeneration",),
        boxes=geometry.merged,
        limit_pixels=geometry.fewer_patches,
        processor="Qwen3VLProcessor",
        image_processor="Qwen2VLImageProcessorPil",
    ),
    Family(
        name="InternVL",
        architectures=("InternVLForConditionalGeneration",),
        boxes=geometry.tiled_by_shape,
        limit_pixels=geometry.fewer_crops,
        processor="InternVLProcessor",
        processor_settings=lambda config: {"image_seq_length": config.image_seq_length},
        image_processor="GotOcr2ImageProcessorPil",
    ),
    Family(
        name="Gemma 3",
        architectures=("Gemma3ForConditionalGeneration",),
        boxes=geometry.pooled,
        processor="Gemma3Processor",
        processor_settings=lambda config: {"image_seq_length": config.mm_tokens_per_image},
        model=TwoWayDecoder,
    ),
    Family(
        name="Pix2Struct",
        architectures=("Pix2StructForConditionalGeneration",),
        processor="Pix2StructProcessor",
        model=Pix2Struct,
    ),
    Family(name="LXMERT", architectures=("LxmertForQuestionAnswering",), model=Lxmert),
)


def load_pretrained(
    setting: str,
    name: str,
    revision: str | None,
    generation: GenerationSettings,
    default_method: str = "",
) -> tuple[VQAModel, ModelInfo]:
    families = {name: family for family in FAMILIES for name in family.architectures}
    found = Pretrained.find(setting, name, families, revision)
    family = families[found.architecture]
    family = replace(family, default_method=default_method or family.default_method)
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
        assert family.boxes
        pixels = image.rgb()
        try:
            inputs = processor(images=[pixels], **text, return_tensors="pt")
        except ValueError as error:
            raise InputError(f"{image} is not an image that the model takes ({error}).") from error
        return dict(inputs.to(network.device)), family.boxes(pixels, inputs, processor, config)

    model = family.model(
        found, network, processor, process, capabilities_of(family, config), generation
    )
    info = ModelInfo(
        name=name,
        revision=found.revision,
        family=family.name,
        dtype=dtype,
        training_data=family.training_data,
    )
    if family.model is Lxmert:
        info = info.updated(reads_regions=True)
    if max_pixels:
        info = info.updated(max_pixels=max_pixels)
    if found.base:
        info = info.updated(base={"name": found.base.name, "revision": found.base.revision})
    return model, info


def usual_dtype(config: Any) -> str:
    """In float32 a model of 7 billion weights takes 28 GB. The machine has no say in the choice."""
    text = config.get_text_config()
    layers = text.num_hidden_layers
    layers = sum(layers.values()) if isinstance(layers, dict) else layers  # LXMERT's, by part
    in_layers = 12 * layers * text.hidden_size**2  # roughly
    return "bfloat16" if in_layers > 1.5e9 else "float32"


def capabilities_of(family: Family, config: Any) -> Capabilities:
    # Some quantised kernels pass no gradient back, with only a warning.
    is_quantised = bool(getattr(config, "quantization_config", None))
    usual = family.model.capabilities_for(config)
    return replace(
        usual,
        gives={*usual.gives} - {"gradients"} if is_quantised else usual.gives,
        limitation="its weights are quantised" if is_quantised else usual.limitation,
        default_method=family.default_method,
    )


def _load_processor(found: Pretrained, family: Family, config: Any) -> Any:
    """The model's own, but for any part for video, which would need torchvision."""
    words = found.having("tokenizer.json", "tokenizer.model", "vocab.txt", "vocab.json")
    if family.processor is None:
        return words.load(transformers.AutoTokenizer)

    class ForImages(getattr(transformers, family.processor)):  # type: ignore[misc]
        from_pretrained = transformers.ProcessorMixin.get_processor_dict  # only its settings

        def check_argument_for_proper_class(self, name: str, part: Any) -> Any:
            return part is None or super().check_argument_for_proper_class(name, part)

    # An adapter's folder may have some of the parts, and its base the others.
    pixels = found.having("preprocessor_config.json", "processor_config.json")
    settings = pixels.load(ForImages)[0] | family.processor_settings(config)
    # Pillow's backend, so that pixels do not depend on whether torchvision is installed.
    if family.image_processor:
        settings["image_processor"] = pixels.load(getattr(transformers, family.image_processor))
    else:
        settings["image_processor"] = pixels.load(transformers.AutoImageProcessor, backend="pil")
    settings["tokenizer"] = tokenizer = words.load(transformers.AutoTokenizer)
    if "video_processor" in ForImages.get_attributes():
        settings["video_processor"] = None
    if template := settings.get("chat_template") or tokenizer.chat_template:
        settings["chat_template"] = template
    with found.loading():
        return ForImages.from_dict(settings)
