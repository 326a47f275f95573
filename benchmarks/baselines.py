"""The two speed baselines: how the field trains MCAN and scores attention maps today.

Keep their arithmetic as it is: every speed figure of the project is a ratio to them.
"""

from typing import Any

import cv2
import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from benchmarks.shapes import ANSWERS, WORDS


class PaddedMcan(nn.Module):
    """MCAN-small's arithmetic from stock torch layers: eager, float32, padded to 100 regions."""

    def __init__(self, width: int = 512) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, 300)
        self.lstm = nn.LSTM(300, width, batch_first=True)
        self.project = nn.Linear(2048, width)
        shape: dict[str, Any] = {
            "d_model": width,
            "nhead": 8,
            "dim_feedforward": 4 * width,
            "batch_first": True,
        }
        self.encoder = nn.ModuleList(nn.TransformerEncoderLayer(**shape) for _ in range(6))
        self.decoder = nn.ModuleList(nn.TransformerDecoderLayer(**shape) for _ in range(6))
        self.score = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.1), nn.Linear(512, 1))
            for _ in range(2)
        )
        self.merge = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, ANSWERS))

    def forward(self, regions: Tensor, tokens: Tensor) -> Tensor:
        no_region, no_word = regions.abs().sum(-1) == 0, tokens == 0
        text, image = self.lstm(self.embed(tokens))[0], self.project(regions)
        for layer in self.encoder:
            text = layer(text, src_key_padding_mask=no_word)
        for layer in self.decoder:
            image = layer(
                image, text, tgt_key_padding_mask=no_region, memory_key_padding_mask=no_word
            )
        pooled = [
            merge((score(states).masked_fill(pad[..., None], -1e9).softmax(1) * states).sum(1))
            for score, merge, states, pad in zip(
                self.score, self.merge, (text, image), (no_word, no_region), strict=True
            )
        ]
        logits: Tensor = self.head(pooled[0] + pooled[1])
        return logits


def score_one_question(
    boxes: np.ndarray, weights: np.ndarray, width: int, height: int, human: np.ndarray
) -> list[tuple[float, float, float]]:
    """Paint box and Gaussian maps at full size, shrink to 14x14, return (auc, rho, jsd) of each."""
    painted, blobs = np.zeros((2, height, width), np.float32)
    xs, ys = np.arange(width, dtype=np.float32) + 0.5, np.arange(height, dtype=np.float32) + 0.5
    for (x1, y1, x2, y2), weight in zip(boxes, weights, strict=True):
        painted[int(y1) : int(y2), int(x1) : int(x2)] += weight
        if weight >= 0.001:
            down = np.exp(-0.5 * ((ys - (y1 + y2) / 2) / 40) ** 2)
            across = np.exp(-0.5 * ((xs - (x1 + x2) / 2) / 40) ** 2)
            blobs += weight * np.outer(down, across)

    def shrink(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image.astype(np.float32), (14, 14), interpolation=cv2.INTER_AREA).ravel()

    gaze = shrink(human)
    return [
        (
            roc_auc_score(gaze > gaze.mean(), cells),
            float(spearmanr(cells, gaze)[0]),
            float(jensenshannon(cells, gaze)) ** 2,
        )
        for cells in (shrink(painted), shrink(blobs))
    ]
