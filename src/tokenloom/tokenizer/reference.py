"""Hugging Face `tokenizers`: the definition of the right ids, and the engine of last resort."""

import json
import os
from functools import cached_property
from typing import Any

import numpy as np
import tokenizers

from tokenloom import utf8
from tokenloom.cache import cached
from tokenloom.errors import TokenloomError
from tokenloom.ragged import Array, Ragged
from tokenloom.tokenizer.definition import Definition

# The library needs about 150 bytes for each byte of text.
BATCH_BYTES = 1 << 18

_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


os.register_at_fork(after_in_child=_note_fork)


class Reference:
    """The library's tokenizer with truncation, padding and sampling off."""

    name = "tokenizers"

    def __init__(self, definition: Definition, parse_special: bool) -> None:
        self.definition, self.parse_special = definition, parse_special
        self.library = self._load()
        self.added = self.library.get_added_tokens_decoder()
        self.specials = {id_: token for id_, token in self.added.items() if token.special}
        # The added tokens that text can match.
        self.active_tokens = {id_: token for id_, token in self.added.items() if parse_special or not token.special}
        self.model_type = type(self.library.model).__name__
        self.normalizers = _steps(self.library.normalizer, "normalizers")
        self.pre_tokenizers = _steps(self.library.pre_tokenizer, "pretokenizers")
        self.is_byte_level = any(step["type"] == "ByteLevel" for step in self.pre_tokenizers)
        # A special token of one character is ordinary text too: some models pad with "!".
        self._controls = {
            id_: token.content for id_, token in self.specials.items() if len(token.content) > 1 and not parse_special
        }

    def _load(self) -> Any:
        try:
            library = tokenizers.Tokenizer.from_buffer(self.definition.pipeline)
        except Exception as error:  # the library raises nothing narrower
            raise TokenloomError(
                f"{self.definition.name} is not a valid tokenizer.json ({error}). "
                "Give the file that save_pretrained writes, or its folder."
            ) from None
        if self.definition.exact_scores and isinstance(library.model, tokenizers.models.Unigram):
            library.model = _model_from(json.loads(self.definition.pipeline)["model"])
        library.no_truncation()
        library.no_padding()
        library.encode_special_tokens = not self.parse_special
        for sampling in ("dropout", "alpha"):
            if getattr(library.model, sampling, None):
                setattr(library.model, sampling, None)
        return library

    @cached_property
    def vocab_size(self) -> int:
        """One more than the highest id, which gaps can put above the number of tokens."""
        if self.definition.hashes:
            return int(max(self.definition.hashes.ids.max(), *self.added)) + 1

        def count() -> bytes:
            return b"%d" % (max(self.library.get_vocab().values(), default=0) + 1)

        return int(bytes(cached("sizes", (self.definition.digest, tokenizers.__version__), count)))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint16 if self.vocab_size <= 1 << 16 else np.int32)

    def model(self) -> dict[str, Any]:
        """The model's settings and vocabulary, without the control pieces that text must not match."""
        model: dict[str, Any] = json.loads(self.library.model.__getstate__())
        controls = set(self._controls.values()) - {model.get("unk_token")}
        if self.model_type == "Unigram":
            # Renamed and not removed, since a piece's id is its position and the lowest score matters.
            model["vocab"] = [
                [f" \0\U0010ffff{piece}" if piece in controls else piece, score] for piece, score in model["vocab"]
            ]
        else:
            model["vocab"] = {piece: id_ for piece, id_ in model["vocab"].items() if piece not in controls}
        if controls and self.model_type == "BPE":
            model["merges"] = [pair for pair in model["merges"] if controls.isdisjoint((*pair, "".join(pair)))]
        return model

    def without_controls(self) -> Any:
        """A new copy of the library's tokenizer, whose model has no control pieces."""
        library = self._load()
        library.model = _model_from(self.model())
        return library

    _without_controls = cached_property(without_controls)

    def encodings(self, strings: list[str], *, offsets: bool = False) -> list[Any]:
        """The library's own results, in which no typed text has become a control token."""
        encodings = self._run(self.library, strings, offsets)
        for index, encoding in enumerate(encodings):
            if self._controls.keys().isdisjoint(encoding.ids):
                continue
            encodings[index] = self._run(self._without_controls, [strings[index]], offsets)[0]
        return encodings

    def _run(self, library: Any, strings: list[str], offsets: bool) -> list[Any]:
        encode = library.encode_batch if offsets else library.encode_batch_fast
        # A forked child lacks the threads of the library's pool. A batch of one never waits for them.
        batches = [[string] for string in strings] if _forked else [strings]
        try:
            return [encoding for batch in batches for encoding in encode(batch, add_special_tokens=False)]
        except Exception as error:
            raise TokenloomError(
                f"{self.definition.name} cannot encode this text ({error}). Give it an unknown token."
            ) from None

    def encode(self, texts: Ragged) -> tuple[Ragged, Array]:
        parts = [
            Ragged.from_lists([encoding.ids for encoding in self.encodings(utf8.to_strings(block))], self.dtype)
            for block in texts.blocks(BATCH_BYTES)
        ]
        return Ragged.concat(parts or [Ragged.from_lists([], self.dtype)]), np.zeros(len(texts), bool)


def _model_from(model: dict[str, Any]) -> Any:
    if model["type"] != "Unigram":
        return tokenizers.Tokenizer.from_str(json.dumps({"model": model})).model
    # The library's JSON parser can miss a score's last bit, and that bit decides ties.
    return tokenizers.models.Unigram(list(map(tuple, model["vocab"])), model["unk_id"], model["byte_fallback"])


def _steps(component: Any, key: str) -> list[dict[str, Any]]:
    """A normalizer's or pre-tokenizer's settings, with sequences flattened."""

    def flatten(step: dict[str, Any]) -> list[dict[str, Any]]:
        return [inner for member in step[key] for inner in flatten(member)] if key in step else [step]

    return [] if component is None else flatten(json.loads(component.__getstate__()))
