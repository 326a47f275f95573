import torch
from transformers import (
    BertTokenizer,
    BlipConfig,
    BlipForQuestionAnswering,
    BlipImageProcessorPil,
    BlipProcessor,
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
