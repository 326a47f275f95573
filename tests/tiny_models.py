import torch
from transformers import (
    BertTokenizer,
    BlipConfig,
    BlipForQuestionAnswering,
    BlipImageProcessorPil,
    BlipProcessor,
    ConvNextImageProcessorPil,
    DetrConfig,
    DetrForObjectDetection,
    DetrImageProcessorPil,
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
