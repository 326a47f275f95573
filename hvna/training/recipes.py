"""What `auto` means in a preset's `train`, `mcan` and `san`. docs/models.md has the evidence."""

from typing import Any

Sections = dict[str, dict[str, Any]]

SMALL_BELOW = 50_000  # training questions
FOR_LARGE: Sections = {
    "train": {"epochs": 11, "rate": 1e-4, "warmup_epochs": 2, "decay_after": (8, 10)},
    "mcan": {"size": "small", "dropout": 0.1},
    "san": {"lstm_layers": 2, "attention_width": 512, "initial_range": 0.08},
}
FOR_SMALL: dict[str, Sections] = {
    "mcan": {
        "train": {"epochs": 8, "rate": 5e-4, "warmup_epochs": 0, "decay_after": (6,)},
        "mcan": {"size": "mini", "dropout": 0.2},
    },
    "san": {
        "train": {"epochs": 12, "rate": 1e-3, "warmup_epochs": 0, "decay_after": (9,)},
        "san": {"lstm_layers": 1, "attention_width": 256, "initial_range": None},
    },
}
