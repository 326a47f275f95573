import json
import shutil
from functools import partial

import torch
from matplotlib.font_manager import findfont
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
    Gemma3Config,
    Gemma3ForConditionalGeneration,
    Gemma3ImageProcessorPil,
    Gemma3Processor,
    GotOcr2ImageProcessorPil,
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
    InternVLConfig,
    InternVLForConditionalGeneration,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaImageProcessorPil,
    LlavaProcessor,
    LxmertConfig,
    LxmertForQuestionAnswering,
    Pix2StructConfig,
    Pix2StructForConditionalGeneration,
    Pix2StructImageProcessorPil,
    Pix2StructProcessor,
    PreTrainedTokenizerFast,
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
    Qwen2VLConfig,
    Qwen2VLForConditionalGeneration,
    Qwen2VLImageProcessorPil,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    ResNetConfig,
    ResNetModel,
    VipLlavaConfig,
    VipLlavaForConditionalGeneration,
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


def byte_tokenizer(image, *special, template, **named):
    """A token a byte, so that words have many."""
    letters = sorted(ByteLevel.alphabet())
    backend = Tokenizer(BPE({letter: at for at, letter in enumerate(letters)}, []))
    backend.pre_tokenizer, backend.decoder = ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens([image, "<end>", *special])
    chat = CHAT.replace("IMAGE", repr(template))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", chat_template=chat, extra_special_tokens=named
    )


def save_decoder(folder, network, *parts):
    # A tenth of the tokens end an answer, so that answers differ in length.
    network.generation_config.update(eos_token_id=list(range(230, 260)), repetition_penalty=1.3)
    for part in (network, *parts):
        part.save_pretrained(folder)
    return folder


def save_tiny_smolvlm(folder, patch=16):
    """Up to 3 x 3 tiles, of 4 x 4 tokens each. Patches of 15 cover 120 of a tile's 128 pixels."""
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
    marks = ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *tiles]
    tokenizer = byte_tokenizer("<image>", *marks, template="<image>")
    config = Idefics3Config(
        text_config=TEXT | {"model_type": "llama", "pad_token_id": 0},
        vision_config=VISION | {"image_size": 128, "patch_size": patch},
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


def save_tiny_llava(folder, pad=False, vip=False):
    tokenizer = byte_tokenizer("<image>", template="<image>\n")
    classes = LlavaConfig, LlavaForConditionalGeneration
    if vip:  # which hvna does not know
        classes = (
            partial(VipLlavaConfig, vision_feature_layers=[-1]),
            VipLlavaForConditionalGeneration,
        )
    config = classes[0](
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
    return save_decoder(folder, classes[1](config), processor)


def save_tiny_qwen(folder, version=2.5):
    marks = "<|vision_start|>", "<|image_pad|>", "<|vision_end|>"
    tokenizer = byte_tokenizer(marks[1], *marks[::2], template="".join(marks))
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100.0}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    vision |= {"out_hidden_size": 32, "window_size": 56, "fullatt_block_indexes": []}
    classes = Qwen2_5_VLConfig, Qwen2_5_VLForConditionalGeneration
    if version == 2:
        vision = {"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2}
        classes = Qwen2VLConfig, Qwen2VLForConditionalGeneration
    if version == 3:
        vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        vision |= {"out_hidden_size": 32, "patch_size": 14, "num_position_embeddings": 16}
        vision |= {"deepstack_visual_indexes": [0]}
        classes = Qwen3VLConfig, Qwen3VLForConditionalGeneration
    config = classes[0](
        text_config=TEXT
        | ({"head_dim": 8} if version == 3 else {})
        | {"rope_parameters": rope, "bos_token_id": 0, "eos_token_id": 257},
        vision_config=vision | {"initializer_range": 0.3},
        image_token_id=256,
        vision_start_token_id=258,
        vision_end_token_id=259,
    )
    images = Qwen2VLImageProcessorPil(size={"shortest_edge": 56**2, "longest_edge": 40 * 28**2})
    torch.manual_seed(0)
    return save_decoder(folder, classes[1](config), images, tokenizer)


def save_tiny_internvl(folder):
    """Up to 6 tiles, of 3 x 3 tokens each."""
    named = {"context_image_token": "<IMG_CONTEXT>", "start_image_token": "<img>"}
    named |= {"end_image_token": "</img>", "video_token": "<video>"}
    tokenizer = byte_tokenizer(*named.values(), template="<IMG_CONTEXT>\n", **named)
    config = InternVLConfig(
        text_config=TEXT | {"model_type": "qwen2"},
        vision_config=VISION | {"image_size": (84, 84), "layer_scale_init_value": 1.0},
        image_token_id=256,
        image_seq_length=9,
    )
    images = GotOcr2ImageProcessorPil(size={"height": 84, "width": 84}, max_patches=6)
    torch.manual_seed(0)
    return save_decoder(folder, InternVLForConditionalGeneration(config), images, tokenizer)


def save_tiny_gemma(folder):
    """4 x 4 tokens."""
    named = {
        "image_token": "<soft>",
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
    }
    tokenizer = byte_tokenizer(*named.values(), template="<start_of_image>", **named)
    windows = {"sliding_window": 200, "layer_types": ["sliding_attention", "full_attention"]}
    config = Gemma3Config(
        text_config=TEXT | windows | {"head_dim": 8, "query_pre_attn_scalar": 4},
        vision_config=VISION | {"image_size": 112, "patch_size": 14},
        mm_tokens_per_image=16,
        image_token_index=256,
        boi_token_index=258,
        eoi_token_index=259,
        tie_word_embeddings=False,
    )
    images = Gemma3ImageProcessorPil(size={"height": 112, "width": 112})
    torch.manual_seed(0)
    network = Gemma3ForConditionalGeneration(config)
    network.model.multi_modal_projector.mm_input_projection_weight.data.normal_()  # from zeros
    processor = Gemma3Processor(images, tokenizer, tokenizer.chat_template, 16)
    return save_decoder(folder, network, processor)


def save_tiny_pix2struct(folder):
    shape = {"hidden_size": 16, "d_kv": 8, "d_ff": 16, "initializer_range": 0.3}
    config = Pix2StructConfig(
        text_config=shape
        | {"num_layers": 2, "num_heads": 2, "vocab_size": 258, "eos_token_id": 257},
        vision_config=shape | {"num_hidden_layers": 1, "num_attention_heads": 2, "seq_len": 128},
        is_vqa=True,
    )
    torch.manual_seed(0)
    network = Pix2StructForConditionalGeneration(config)
    for name, weights in network.named_parameters():
        if "norm" not in name:
            weights.data.normal_(0, 0.05 if "patch" in name else 0.4)
    network.save_pretrained(folder)
    images = Pix2StructImageProcessorPil(max_patches=400, is_vqa=True)
    Pix2StructProcessor(images, byte_tokenizer("<pad>", template="")).save_pretrained(folder)
    shutil.copy(findfont("DejaVu Sans"), folder / "Arial.TTF")
    return folder


def save_tiny_lxmert(folder):
    """It reads 8 values a region, and answers with a number below 20."""
    vocabulary = {word: index for index, word in enumerate(WORDS.split())}
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    shape |= {"l_layers": 1, "r_layers": 1, "x_layers": 2, "initializer_range": 0.4}
    config = LxmertConfig(vocab_size=len(vocabulary), visual_feat_dim=8, num_qa_labels=20, **shape)
    torch.manual_seed(0)
    LxmertForQuestionAnswering(config).save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    (folder / "trainval_label2ans.json").write_text(json.dumps(list(map(str, range(20)))))
    return folder


TINY = {  # whose tokens stand for fixed pixels
    "blip": save_tiny_blip,
    "smolvlm": save_tiny_smolvlm,
    "larger smolvlm": partial(save_tiny_smolvlm, patch=15),
    "llava": save_tiny_llava,
    "padded llava": partial(save_tiny_llava, pad=True),
    "qwen": save_tiny_qwen,
    "qwen 2": partial(save_tiny_qwen, version=2),
    "qwen 3": partial(save_tiny_qwen, version=3),
    "internvl": save_tiny_internvl,
    "gemma": save_tiny_gemma,
}


def save_planted_blip(folder):
    """The word "red" looks for a red patch and "circle" for a blue one. Finding it says "a".

    Channel 0 is red, 1 is blue, and 2 is "found". Channel 15 is always on, as a scale.
    """
    network = BlipForQuestionAnswering.from_pretrained(save_tiny_blip(folder)).requires_grad_(False)
    for name, weights in network.named_parameters():
        weights.fill_("norm" in name.lower() and name.endswith("weight"))
    patches, word = network.vision_model.embeddings.patch_embedding, WORDS.split().index
    patches.bias[15] = 4
    patches.weight[:2] = torch.tensor([[1, -1, 0], [0, -1, 1]])[..., None, None] / 64
    asked, said = network.text_encoder, network.text_decoder
    for words in (asked.embeddings.word_embeddings, said.bert.embeddings.word_embeddings):
        words.weight[:, 15] = 1
    asked.embeddings.word_embeddings.weight[[word("red"), word("circle")], [0, 1]] = 1
    for layers, is_looking in ((asked.encoder.layer, True), (said.bert.encoder.layer, False)):
        for unit in (layer.crossattention for layer in layers):
            for head in (0, 8):
                for part in (unit.self.query, unit.self.key):
                    part.weight[[head, head + 1], [0, 1]] = 0.8 * is_looking
                unit.self.value.weight[head, [0, 1] if is_looking else 2] = 0.2
                unit.output.dense.weight[2, head] = 1
    said.cls.predictions.transform.dense.weight[:] = torch.eye(16)
    said.cls.predictions.decoder.weight[word("a"), 2] = 5
    said.cls.predictions.bias[word("a")] = 3
    network.save_pretrained(folder)
    return folder
