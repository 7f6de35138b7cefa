import copy
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EOS, GPT2, cases, tokenizer_of

from tokenloom.interop import cerebras
from tokenloom.interop.cerebras import LMDataTokenGenerator

REFUSED = {"default_min_len_10_with_L_8_drops_everything": "min_sequence_len", "int16_ids_wrap": "does not fit"}
# Where upstream's rows themselves are wrong. Other tests give the right ones.
OTHER_ROWS = ("nopack_default", "inverted", "short_seq", "wikitext", "split_text", "bert_specials", "eos_none")


@functools.cache
def hugging(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def generator(tokenizer=None, eos=EOS, dataset=(), **processing):
    params = {"dataset": {"min_sequence_len": 2, **dict(dataset)}, "processing": {"max_seq_length": 8} | processing}
    return LMDataTokenGenerator(params, tokenizer or tokenizer_of(GPT2, parse_special=True), eos, 0)


def labels_of(rows, real=1):
    return [label for row in rows for label in row[2][row[1] == real].tolist()]


@cases("lm_generator")
def test_recorded_cases(case):
    setup, expected = case["params"], case["expected"]
    params = copy.deepcopy(setup["params"])
    make = functools.partial(
        getattr(cerebras, setup["class"]), params, hugging(setup["tokenizer"]), setup["eos_id"], setup["pad_id"]
    )
    if case["name"] in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[case["name"]]):
            make()
        return
    ours, chunks = make(), []
    assert params == setup["params"]
    assert list(map(ours.tokenize_text, case["inputs"]["texts"])) == case["inputs"]["plain_token_ids"]
    for text, ids, theirs in zip(
        case["inputs"]["texts"], case["inputs"]["plain_token_ids"], expected["encode"], strict=True
    ):
        rows, stats = ours.encode(text)
        if case["name"].startswith(OTHER_ROWS):
            if not ours.pack_sequences and not ours.wikitext_detokenize:
                whole = ids + [ours.eos_id] * (ours.eos_id not in (None, *ids[-1:]))
                assert labels_of(rows, not ours.inverted_mask) == whole[1:] * (len(whole) >= ours.min_sequence_len)
            continue
        right = theirs["stats"] | {
            "discarded": min(theirs["stats"]["discarded"], 1),
            "successful": max(theirs["stats"]["successful"], 0),
        }
        assert stats == right | {
            "num_pad_tokens": right["num_masked_tokens"],
            "non_pad_tokens": right["loss_valid_tokens"],
        }
        if "chunks" in theirs:
            assert rows == theirs["chunks"]
            chunks.append(rows)
        else:
            assert ([row.tolist() for row in rows], ours.prefix) == (theirs["samples"], theirs["prefix_after"])
            assert all(row.dtype == theirs["dtype"] for row in rows)
    if "bins" in expected:
        assert ours.append_within_max_length(chunks) == expected["bins"]
        [rows], stats = ours.process_chunks(expected["bins"])
        assert ([row.tolist() for row in rows], stats) == (expected["samples"], expected["process_chunks_stats"])


@settings(max_examples=40)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=6), st.sampled_from([0, 0.5, 1]))
def test_every_token_but_the_first_is_a_label_once(counts, short_seq_prob):
    ours, texts = generator(short_seq_prob=short_seq_prob), [" ".join(map(str, range(count))) for count in counts]
    rows = [row for text in texts for row in ours.encode(text)[0]]
    rows += ours.encode_leftover_prefix(ours.prefix)[0]
    assert labels_of(rows) == [id_ for text in texts for id_ in (*ours.tokenize_text(text), EOS)][1:]


def test_short_rows_are_drawn_as_upstream_draws_them():
    rows, _ = generator(short_seq_prob=1.0).process_chunks([list(range(1, 10)), list(range(9, 18))])
    assert [int(row[1].sum()) for row in rows] == [4, 4, 5, 3]


def test_process_chunks():
    ours = generator(dataset={"min_sequence_len": 3, "input_ids_dtype": "int64"})
    [row], stats = ours.process_chunks([[1, 2], [0, 4, 5]])
    assert (row.tolist(), row.dtype) == ([[0, 4] + [0] * 6, [1, 1] + [0] * 6, [4, 5] + [0] * 6], np.int64)
    assert (stats["empty_chunks"], stats["num_pad_tokens"]) == (1, 6)
    assert ours.encode_leftover_prefix([])[0] == []
    assert labels_of(ours.encode_leftover_prefix([np.array([1, 2]), np.array([3])])[0]) == [2, 3]
    with pytest.raises(ValueError, match="The most is 9"):
        ours.process_chunks([[1] * 10])


@pytest.mark.parametrize(
    ("option", "text", "clean"),
    [
        (
            "wikitext_detokenize",
            "a well @-@ known ( old ) cat , it 's 1 @,@ 000 . Plan N works",
            "a well-known (old) cat, it's 1,000. Plan N works",
        ),
        ("use_ftfy", "cafÃ© \u201cx\u201d \ud83d", 'café "x" \ufffd'),
    ],
)
def test_cleaning(option, text, clean):
    ours = generator(dataset={option: True}, max_seq_length=64)
    _, stats = ours.encode(text)
    assert ours.prefix == [*ours.tokenize_text(clean), EOS]
    assert (stats["raw_chars_count"], stats["normalized_bytes_count"]) == (len(text), len(clean.encode()))


def test_another_kind_of_tokenizer_is_called():
    class Bytes:
        def encode(self, text):
            return list(text.encode())

        def get_token_id(self, token):
            return ord(token)

    ours = generator(Bytes(), eos=1)
    assert (labels_of(ours.encode("abcdefgh")[0]), ours.get_token_id("a")) == ([*b"bcdefgh", 1], 97)
    assert generator(hugging(GPT2)).get_token_id("<|endoftext|>") == EOS
