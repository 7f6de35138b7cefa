"""TokenSmith's inspector and sampler, with no GPT-NeoX and no write access to the data."""

import glob
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom.errors import InputError, TokenloomError, check_index
from tokenloom.ragged import Array
from tokenloom.run.replay import Dataset
from tokenloom.run.run import Run


class IndexedDataset:
    """What TokenSmith keeps under the name `WriteableMMapIndexedDataset`. This one is read-only."""

    def __init__(self, run: Run, extra_token: bool) -> None:
        member = run.order.members[0]
        assert isinstance(member, Dataset)
        self._run, self._corpus, self._member, self._width = run, run.corpora[0], member, run.seq_len + extra_token
        self.batch_info = member.indices
        self.num_samples, self.num_documents = member.size, len(self._corpus)

    def get_corpus_document_by_id(self, doc_id: int) -> Array:
        return self._corpus[doc_id]

    def get_train_document_by_id(self, doc_id: int) -> Array:
        return self._corpus[int(self._member.indices.documents[doc_id])]

    def get_example_by_id(self, example_loc: int, return_doc_details: bool = False) -> Any:
        """The pieces of what the model got. Padding, where GPT-NeoX adds it, is one more piece."""
        check_index("sample", example_loc, self.num_samples)
        if example_loc >= self._run.samples:
            warnings.warn(
                f"Sample {example_loc} was never trained on: the run ends at {self._run.samples - 1}.", stacklevel=2
            )
        pieces, documents, room = [], [], self._width
        for _, column, _, document, start, length, *_ in self._member.spans(np.array([example_loc])).tolist():
            if column <= self._run.seq_len:
                pieces.append(self._corpus[document][start : start + min(length, room)])
                documents.append(document)
                room -= len(pieces[-1])
        pieces += [np.zeros(room, self._corpus.dtype)] * (room > 0)
        if not return_doc_details:
            return pieces
        place = int(self._member.indices.shuffle[example_loc])
        (first, start), (last, end) = self._member.indices.samples[place : place + 2]
        details = {"doc_index_f": first, "doc_index_l": last, "offset_f": start, "offset_l": end}
        return pieces, details | {"corpus_doc_ids": documents, "sources": list(map(self._corpus.source, documents))}

    def close(self) -> None:
        """Nothing needs closing."""


class InspectHandler:
    def __init__(self, manager: "DatasetManager") -> None:
        self.manager = manager

    def inspect_sample_by_id(
        self, sample_id: int, return_doc_details: bool = False, return_detokenized: bool = False, tokenizer: Any = None
    ) -> Any:
        _check_request("sample_id", sample_id, return_detokenized, tokenizer)
        assert self.manager.WriteableMMapIndexedDataset
        result = self.manager.WriteableMMapIndexedDataset.get_example_by_id(sample_id, return_doc_details)
        if not return_detokenized:
            return result
        text = tokenizer.decode(np.concatenate(result[0] if return_doc_details else result).tolist())
        return (text, result[1]) if return_doc_details else text

    def inspect_sample_by_batch(
        self,
        batch_id: int,
        batch_size: int,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: Any = None,
    ) -> list[Any]:
        _check_request("batch_id", batch_id, return_detokenized, tokenizer)
        ids = range(batch_id * batch_size, (batch_id + 1) * batch_size)
        return [self.inspect_sample_by_id(id_, return_doc_details, return_detokenized, tokenizer) for id_ in ids]


def _check_request(name: str, number: int, return_detokenized: bool, tokenizer: Any) -> None:
    if number < 0:
        raise ValueError(f"{name} must be a non-negative integer.")
    if return_detokenized and tokenizer is None:
        raise ValueError("tokenizer must be provided if return_detokenized is True.")


def _checked_ids(name: str, ids: Any, return_detokenized: bool, tokenizer: Any) -> list[int]:
    if not isinstance(ids, list) or not all(isinstance(id_, int | np.integer) for id_ in ids):
        raise ValueError(f"{name} must be a list of non-negative integers.")
    _check_request(f"Each of {name}", min(ids, default=0), return_detokenized, tokenizer)
    return ids


class SampleHandler:
    def __init__(self, manager: "DatasetManager") -> None:
        self.manager, self._inspect = manager, InspectHandler(manager)

    def get_samples_by_indices(
        self,
        indices: list[int],
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: Any = None,
    ) -> list[Any]:
        ids = _checked_ids("indices", indices, return_detokenized, tokenizer)
        return [
            self._inspect.inspect_sample_by_id(id_, return_doc_details, return_detokenized, tokenizer) for id_ in ids
        ]

    def get_batches_by_ids(
        self,
        batch_ids: list[int],
        batch_size: int,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: Any = None,
    ) -> list[list[Any]]:
        ids = _checked_ids("batch_ids", batch_ids, return_detokenized, tokenizer)
        return [
            self._inspect.inspect_sample_by_batch(id_, batch_size, return_doc_details, return_detokenized, tokenizer)
            for id_ in ids
        ]

    def get_samples_by_policy(
        self,
        policy_fn: Callable[..., list[int]],
        *args: Any,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: Any = None,
        **kwargs: Any,
    ) -> list[Any]:
        return self.get_samples_by_indices(
            _ask(policy_fn, args, kwargs), return_doc_details, return_detokenized, tokenizer
        )

    def get_batches_by_policy(
        self,
        policy_fn: Callable[..., list[int]],
        batch_size: int,
        *args: Any,
        return_doc_details: bool = False,
        return_detokenized: bool = False,
        tokenizer: Any = None,
        **kwargs: Any,
    ) -> list[list[Any]]:
        return self.get_batches_by_ids(
            _ask(policy_fn, args, kwargs), batch_size, return_doc_details, return_detokenized, tokenizer
        )


def _ask(policy: Callable[..., list[int]], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int]:
    if not callable(policy):
        raise ValueError("policy_fn must be callable.")
    return policy(*args, **kwargs)


class DatasetManager:
    """After setup, `run` is the tokenloom run behind the handlers."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self.WriteableMMapIndexedDataset: IndexedDataset | None = None
        self.inspect: InspectHandler | None = None
        self.sample: SampleHandler | None = None

    def setup_edit_inspect_sample_export(
        self,
        dataset_prefix: str,
        batch_info_save_prefix: str,
        train_iters: int,
        train_batch_size: int,
        train_seq_len: int,
        seed: int,
        splits_string: str = "969,30,1",
        packing_impl: str = "packed",
        allow_chopped: bool = True,
        add_extra_token_to_seq: int = 1,
    ) -> None:
        """The run's own index files are used if they lie at `batch_info_save_prefix` and fit. None are written."""
        if self.run is not None:
            raise TokenloomError("This manager is already set up. Make a new DatasetManager for another dataset.")
        options: dict[str, Any] = {"steps": train_iters, "seed": seed, "order": "neox", "split": splits_string}
        options |= {"packing": packing_impl, "allow_chopped": allow_chopped}
        shape = f"{train_iters * train_batch_size}ns_{train_seq_len}sl_{seed}s_{packing_impl}pi{'_ac' * allow_chopped}"
        cached = glob.glob(glob.escape(f"{batch_info_save_prefix}_train_indexmap_{shape}_doc_idx.npy"))
        try:
            run = Run(dataset_prefix, "concat", train_seq_len, train_batch_size, index_files=cached or None, **options)
        except InputError:  # such as files left by a run with another split
            run = Run(dataset_prefix, "concat", train_seq_len, train_batch_size, **options)
        self.run, self.WriteableMMapIndexedDataset = run, IndexedDataset(run, bool(add_extra_token_to_seq))
        self.inspect, self.sample = InspectHandler(self), SampleHandler(self)
