"""All that must be known of a model apart from its weights."""

from typing import Any

import numpy as np
from msgspec import Struct

from tokenloom.ragged import Array

TASKS = ("classify", "embed")


class Card(Struct, frozen=True, kw_only=True):
    labels: list[str] | None  # None for embeddings
    activation: str  # softmax, sigmoid, normalize or none
    length: int  # the most tokens in a row
    pad_id: int
    ignores_padding: bool  # if not, only rows of one length may share a batch
    tokenizer: bytes  # the pipeline that transformers builds, which can differ from the model's tokenizer.json
    named_tokens: dict[str, Any]

    def activate(self, outputs: Array) -> Array:
        if self.activation == "sigmoid":
            return np.asarray(np.exp(-np.logaddexp(0, -outputs)))
        if self.activation == "softmax":
            powers = np.exp(outputs - outputs.max(axis=1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=1, keepdims=True))
        if self.activation == "normalize":
            return np.asarray(outputs / np.maximum(np.linalg.norm(outputs, axis=1, keepdims=True), 1e-12))
        return outputs
