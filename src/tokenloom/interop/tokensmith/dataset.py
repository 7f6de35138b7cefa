"""The samples of a GPT-NeoX run, in TokenSmith's pieces."""

import warnings
from typing import Any

import numpy as np

from tokenloom.corpus.sources import Source
from tokenloom.errors import check_index
from tokenloom.ragged import Array
from tokenloom.run.patches import INJECTED
from tokenloom.run.replay import Dataset
from tokenloom.run.run import Run

POSITIONS = ("doc_index_f", "doc_index_l", "offset_f", "offset_l")


class IndexedDataset:
    """What TokenSmith keeps under the name `WriteableMMapIndexedDataset`. It never writes to the data."""

    def __init__(self, run: Run, extra_token: bool) -> None:
        member = run.order.members[0]
        assert isinstance(member, Dataset)
        self.run, self._corpus, self._member, self.width = run, run.corpora[0], member, run.seq_len + extra_token
        self.batch_info = member.indices
        self.num_samples, self.num_documents = member.size, len(self._corpus)

    def positions(self, sample: int) -> dict[str, Any]:
        """Where a sample starts and ends in the shuffled documents."""
        place = int(self._member.indices.shuffle[sample])
        (first, start), (last, end) = self._member.indices.samples[place : place + 2]
        return dict(zip(POSITIONS, (first, last, start, end), strict=True))

    def get_corpus_document_by_id(self, doc_id: int) -> Array:
        return self._corpus[doc_id]

    def get_train_document_by_id(self, doc_id: int) -> Array:
        return self._corpus[int(self._member.indices.documents[doc_id])]

    def get_example_by_id(self, example_loc: int, return_doc_details: bool = False) -> Any:
        """The pieces of what the model got. Padding, where GPT-NeoX adds it, is one more piece."""
        check_index("sample", example_loc, self.num_samples)
        if example_loc >= self.run.samples:
            warnings.warn(f"Samples from {self.run.samples} on were never trained on.", stacklevel=2)
        pieces, documents = self.pieces(self.run, example_loc)
        room = self.width - sum(map(len, pieces))
        pieces += [np.zeros(room, self._corpus.dtype)] * (room > 0)
        if not return_doc_details:
            return pieces
        sources = [Source(INJECTED) if document is None else self._corpus.source(document) for document in documents]
        return pieces, self.positions(example_loc) | {"corpus_doc_ids": documents, "sources": sources}

    def pieces(self, run: Run, sample: int) -> tuple[list[Array], list[int | None]]:
        """A sample's pieces under the patches of `run`, and their documents. An injected piece has none."""
        pieces, documents, room, samples = [], [], self.width, np.array([sample])
        spans = run.patches.lay_over(self._member.spans(samples), samples)
        for _, column, corpus, document, start, length, *_ in spans.tolist():
            if column <= run.seq_len:
                injected = corpus == run.patches.corpus
                ids = run.patches.ids[document].astype(self._corpus.dtype) if injected else self._corpus[document]
                pieces.append(ids[start : start + min(length, room)])
                documents.append(None if injected else document)
                room -= len(pieces[-1])
        return pieces, documents

    def close(self) -> None:
        """Nothing needs closing."""
