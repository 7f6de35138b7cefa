import numpy as np
import pytest
from support import cases, contents

from tokenloom.interop.tokensmith import DatasetManager


def manager_for(corpus, *settings, **options):
    manager = DatasetManager()
    manager.setup_edit_inspect_sample_export(str(corpus.path), f"{corpus.path}-info", *settings, **options)
    return manager


def lists(pieces):
    return [piece.tolist() for piece in pieces]


@cases("neox_order")
def test_samples_and_details(pair, tmp_path, case):
    corpus = pair(case["doc_lengths"])
    before = contents(tmp_path)
    settings = (
        case[name]
        for name in ("train_iters", "batch_size", "seq_len", "seed", "splits", "packing_impl", "allow_chopped")
    )
    manager = manager_for(corpus, *settings)
    for expected in (expected for expected in case["expected"] if expected["neox_text"]):
        pieces, details = manager.inspect.inspect_sample_by_id(expected["sample_id"], return_doc_details=True)
        assert np.concatenate(pieces).tolist() == expected["neox_text"]
        assert expected["doc_details"].items() <= details.items()
        if case["packing_impl"] == "packed":
            assert (lists(pieces), details["corpus_doc_ids"]) == (expected["pieces"], expected["corpus_doc_ids"])
            assert {(piece.dtype, piece.flags.writeable) for piece in pieces} == {(np.dtype("u2"), False)}
    assert contents(tmp_path) == before


def test_handlers(pair):
    manager = manager_for(pair([5, 3, 8, 2, 7]), 6, 4, 4, 42, "100,0,0")
    batch = list(map(lists, manager.inspect.inspect_sample_by_batch(1, 3)))
    assert batch == [lists(manager.inspect.inspect_sample_by_id(index)) for index in (3, 4, 5)]
    assert list(map(lists, manager.sample.get_samples_by_indices([3, np.int64(4), 5]))) == batch
    assert list(map(lists, manager.sample.get_samples_by_policy(lambda a, b: list(range(a, b)), 3, b=6))) == batch
    assert list(map(lists, manager.sample.get_batches_by_policy(lambda: [1], 3)[0])) == batch
    assert manager.inspect.inspect_sample_by_batch(0, 0) == []
    assert manager.WriteableMMapIndexedDataset.get_train_document_by_id(1).tolist() == list(range(9, 17))
    shorter = manager_for(pair([5, 3, 8, 2, 7]), 6, 4, 4, 42, "100,0,0", add_extra_token_to_seq=0)
    assert lists(shorter.inspect.inspect_sample_by_id(0)) == [[25], [9, 10, 11]]


def test_text_and_sources(build, write):
    from transformers import AutoTokenizer

    corpus = build(write("a.txt", "\none two three four\n"))
    manager, tokenizer = manager_for(corpus, 1, 1, 4, 0), AutoTokenizer.from_pretrained(corpus.path / "tokenizer")
    text, details = manager.inspect.inspect_sample_by_id(0, True, True, tokenizer)
    assert (text, details["sources"][0].line) == ("one two three four<|endoftext|>", 2)


def test_errors(pair):
    assert DatasetManager().inspect is None
    manager = manager_for(pair([41]), 2, 2, 4, 0)
    for attempt, message in [
        (lambda: manager.inspect.inspect_sample_by_id(-1), "non-negative"),
        (lambda: manager.inspect.inspect_sample_by_batch(0, 1, return_detokenized=True), "tokenizer must be provided"),
        (lambda: manager.sample.get_samples_by_indices((1,)), "must be a list"),
        (lambda: manager.setup_edit_inspect_sample_export("a", "b", 1, 1, 1, 1), "already set up"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()
    with pytest.raises(IndexError, match="from 0 to 9"):
        manager.inspect.inspect_sample_by_id(10)
    with pytest.warns(UserWarning, match="never trained on"):
        manager.inspect.inspect_sample_by_id(4)
