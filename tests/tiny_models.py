import torch
from tokenizers import Tokenizer, decoders
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    BertTokenizer,
    BlipConfig,
    BlipForQuestionAnswering,
    BlipImageProcessorPil,
    BlipProcessor,
    CLIPImageProcessorPil,
    ConvNextImageProcessorPil,
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessorPil,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaImageProcessorPil,
    LlavaProcessor,
    PreTrainedTokenizerFast,
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
    Qwen2VLConfig,
    Qwen2VLForConditionalGeneration,
    Qwen2VLImageProcessorPil,
    ResNetConfig,
    ResNetModel,
)

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] [DEC] ? what is the red circle ##s how many are there a"


def save_tiny_blip(folder, seed=0):
    """The real classes with random weights and 4 x 4 patches."""
    vocabulary = {word: index for index, word in enumerate(WORDS.split())}
    shape = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "initializer_range": 0.5,
    }
    config = BlipConfig(
        text_config=shape | {"vocab_size": len(vocabulary), "bos_token_id": 5, "sep_token_id": 3},
        vision_config=shape | {"image_size": 32, "patch_size": 8},
        initializer_range=0.5,
    )
    torch.manual_seed(seed)
    BlipForQuestionAnswering(config).save_pretrained(folder)
    images = BlipImageProcessorPil(size={"height": 32, "width": 32})
    BlipProcessor(images, BertTokenizer(vocab=vocabulary)).save_pretrained(folder)
    return folder


def resnet_config(**more):
    return ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, **more)


def save_tiny_resnet(folder):
    torch.manual_seed(0)
    ResNetModel(resnet_config()).save_pretrained(folder)
    ConvNextImageProcessorPil(size={"shortest_edge": 224}, crop_pct=0.875).save_pretrained(folder)
    return folder


def save_tiny_detr(folder):
    shape = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = DetrConfig(
        backbone_config=resnet_config(out_features=["stage4"]),
        d_model=16,
        num_queries=15,
        num_labels=6,
        init_std=0.3,
        **{
            f"{part}_{name}": value
            for part in ("encoder", "decoder")
            for name, value in shape.items()
        },
    )
    torch.manual_seed(0)
    DetrForObjectDetection(config).save_pretrained(folder)
    DetrImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 160}).save_pretrained(folder)
    return folder


CHAT = (
    "{% for message in messages %}User:{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else IMAGE }}{% endfor %}<end>\n{% endfor %}Assistant:"
)
TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 320}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION |= {"initializer_range": 0.3}


def byte_tokenizer(image, *special, template):
    """A token a byte, so that words have many."""
    letters = sorted(ByteLevel.alphabet())
    backend = Tokenizer(BPE({letter: at for at, letter in enumerate(letters)}, []))
    backend.pre_tokenizer, backend.decoder = ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens([image, "<end>", *special])
    chat = CHAT.replace("IMAGE", repr(template))
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", chat_template=chat)


def save_decoder(folder, network, *parts):
    # A tenth of the tokens end an answer, so that answers differ in length.
    network.generation_config.update(eos_token_id=list(range(230, 260)), repetition_penalty=1.3)
    for part in (network, *parts):
        part.save_pretrained(folder)
    return folder


def save_tiny_smolvlm(folder):
    """Up to 3 x 3 tiles, of 4 x 4 tokens each."""
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
    marks = ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *tiles]
    tokenizer = byte_tokenizer("<image>", *marks, template="<image>")
    config = Idefics3Config(
        text_config=TEXT | {"model_type": "llama", "pad_token_id": 0},
        vision_config=VISION | {"image_size": 128, "patch_size": 16},
        image_token_id=256,
        pad_token_id=0,
        scale_factor=2,
    )
    images = Idefics3ImageProcessorPil(
        size={"longest_edge": 384}, max_image_size={"longest_edge": 128}
    )
    torch.manual_seed(0)
    processor = Idefics3Processor(images, tokenizer, 16, tokenizer.chat_template)
    return save_decoder(folder, Idefics3ForConditionalGeneration(config), processor)


def save_tiny_llava(folder, pad=False):
    tokenizer = byte_tokenizer("<image>", template="<image>\n")
    config = LlavaConfig(
        text_config=TEXT | {"model_type": "llama"},
        vision_config=VISION
        | {"model_type": "clip_vision_model", "image_size": 84, "patch_size": 14},
        image_token_index=256,
    )
    sizes = {"size": {"shortest_edge": 84}, "crop_size": {"height": 84, "width": 84}}
    images = LlavaImageProcessorPil(do_pad=True, **sizes) if pad else CLIPImageProcessorPil(**sizes)
    torch.manual_seed(0)
    processor = LlavaProcessor(
        images, tokenizer, 14, "default", tokenizer.chat_template, num_additional_image_tokens=1
    )
    return save_decoder(folder, LlavaForConditionalGeneration(config), processor)


def save_tiny_qwen(folder, version_2=False):
    marks = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
    tokenizer = byte_tokenizer(marks[1], *marks[::2], template="".join(marks))
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    vision |= {"out_hidden_size": 32, "window_size": 56, "fullatt_block_indexes": []}
    classes = Qwen2_5_VLConfig, Qwen2_5_VLForConditionalGeneration
    if version_2:
        vision = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2}
        classes = Qwen2VLConfig, Qwen2VLForConditionalGeneration
    config = classes[0](
        text_config=TEXT | {"rope_parameters": rope, "bos_token_id": 0, "eos_token_id": 257},
        vision_config=vision | {"initializer_range": 0.3},
        image_token_id=256,
        vision_start_token_id=258,
        vision_end_token_id=259,
    )
    images = Qwen2VLImageProcessorPil(size={"shortest_edge": 56**2, "longest_edge": 40 * 28**2})
    torch.manual_seed(0)
    return save_decoder(folder, classes[1](config), images, tokenizer)


TINY = {
    "blip": save_tiny_blip,
    "smolvlm": save_tiny_smolvlm,
    "llava": save_tiny_llava,
    "padded llava": lambda folder: save_tiny_llava(folder, pad=True),
    "qwen": save_tiny_qwen,
}
