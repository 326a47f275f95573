"""Pretrained models, through transformers."""
