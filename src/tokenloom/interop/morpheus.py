"""NVIDIA Morpheus' NLP preprocessing stage, with no need of Morpheus, cuDF or a GPU."""

import os
from typing import Any

from tokenloom import gpu
from tokenloom.errors import TokenloomError, check_at_least
from tokenloom.ragged import Array
from tokenloom.tokenizer.tokenizer import Tokenizer
from tokenloom.windowing import windows


class TensorMemory(dict[str, Array]):
    """The tensors by name, with the accessors of Morpheus' class."""

    @property
    def count(self) -> int:
        return len(self["input_ids"])

    @property
    def tensor_names(self) -> list[str]:
        return list(self)

    def get_tensor(self, name: str) -> Array:
        return self[name]

    def get_tensors(self) -> dict[str, Array]:
        return dict(self)


class PreprocessNLPStage:
    """`stride` is the step between windows. Below 1 it is about three quarters of `sequence_length`.

    With `device="cuda"` the tensors are made on the GPU and stay there. `cupy.asarray` takes them without a copy.
    """

    def __init__(
        self,
        vocab_hash_file: str | os.PathLike[str],
        sequence_length: int,
        truncation: bool,
        do_lower_case: bool,
        add_special_token: bool,
        stride: int = -1,
        column: str = "data",
        device: str = "cpu",
    ) -> None:
        gpu.check(device)
        size = sequence_length - 2 * add_special_token
        check_at_least("sequence_length", sequence_length, sequence_length - size + 1)
        if stride > sequence_length:
            raise TokenloomError(
                f"stride is {stride}, and would skip tokens. Keep it to sequence_length, {sequence_length}."
            )
        step = stride if stride > 0 else max(1, sequence_length // 2 + sequence_length // 4)
        self.column, self.device = column, device
        self._tokenizer = Tokenizer(vocab_hash_file, lowercase=do_lower_case, parse_special=True)
        self._shape = sequence_length, max(0, size - step)
        self._truncate, self._special_tokens = truncation, add_special_token

    def __call__(self, data: Any) -> Any:
        """The tensors of a data frame, Arrow table or dict of columns. A message gets them, and is returned."""
        if not (callable(getattr(data, "payload", None)) and callable(getattr(data, "tensors", None))):
            return self._tensors(data)
        payload = data.payload()
        data.tensors(
            self._tensors(
                payload.copy_dataframe() if hasattr(payload, "copy_dataframe") else getattr(payload, "df", payload)
            )
        )
        return data

    def _tensors(self, table: Any) -> TensorMemory:
        names = list(getattr(table, "column_names", getattr(table, "columns", table)))
        if self.column not in names:
            raise TokenloomError(f"There is no column {self.column!r}; the columns are: {names}. Pass column=.")
        texts = table[self.column]
        # A cuDF column cannot be iterated.
        texts = texts.to_arrow() if hasattr(texts, "to_arrow") else texts
        cut = windows(
            texts,
            self._tokenizer,
            *self._shape,
            truncate=self._truncate,
            special_tokens=self._special_tokens,
            pad_id=0,
            device=self.device,
        )
        return TensorMemory(input_ids=cut.input_ids, input_mask=cut.attention_mask, seq_ids=cut.owned_ranges())
