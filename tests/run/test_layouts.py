"""Tokens count up from 1 here, so each names itself and 0 is padding."""

import bisect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, EOS, awkward_texts, tiny_model, tokenizer_of

import tokenloom as tl
from tokenloom.layouts.pack import best_fit

X = -100
lengths = st.lists(st.integers(0, 20), min_size=1, max_size=70).filter(lambda sizes: sum(sizes) > 1)


def whole(run, name):
    return np.concatenate([getattr(batch, name) for batch in run])


def test_concat(pair):
    run = tl.Run(pair([3, 2, 6]), "concat", 4, 4, order="sequential")
    batch = run.batch(0)
    assert [run.sample(index).tokens.tolist() for index in range(3)] == [
        [1, 2, 3, 4, 5],
        [5, 6, 7, 8, 9],
        [9, 10, 11, 0, 0],
    ]
    assert batch.input_ids.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 0], [0] * 4]
    assert batch.targets.tolist() == [[2, 3, 4, 5], [6, 7, 8, 9], [10, 11, X, X], [X] * 4]
    assert batch.segment_ids.tolist() == [[1, 1, 1, 2], [1, 2, 2, 2], [1, 1, 1, 0], [0] * 4]
    assert batch.position_ids.tolist() == batch.to_torch()["position_ids"].tolist() == [[0, 1, 2, 3]] * 4
    assert batch.cu_seqlens.tolist() == [0, 3, 4, 5, 8, 11, 12, 16]
    assert batch.spans[["row", "document", "start", "length"]].tolist()[:3] == [
        (0, 0, 0, 3),
        (0, 1, 0, 2),
        (1, 1, 1, 1),
    ]
    assert (run.report()["empty_rows"], run.sample(2).length) == (1, 3)


def test_isolate(pair):
    batch = tl.Run(pair([3, 1, 6]), "concat", 4, 2, order="sequential", isolate=True).batch(0)
    assert batch.targets.tolist() == [[2, 3, X, X], [6, 7, 8, 9]]
    assert batch.position_ids.tolist() == [[0, 1, 2, 0], [0, 1, 2, 3]]


def test_a_corpus_shorter_than_a_row(pair):
    assert whole(tl.Run(pair([3]), "concat", 4), "targets").tolist() == [[2, 3, X, X]]
    with pytest.raises(tl.TokenloomError, match="make no row"):
        tl.Run(pair([1]), "concat", 4)


def test_pack_keeps_long_text_and_predicts_nothing_across_a_boundary(pair):
    batch = tl.Run(pair([6, 1]), "pack", 4, 2, order="sequential").batch(0)
    assert batch.input_ids.tolist() == [[1, 2, 3, 4], [5, 6, 7, 0]]
    assert batch.targets.tolist() == [[2, 3, 4, 5], [6, X, X, X]]
    batch = tl.Run(pair([3, 2]), "pack", 5).batch(0)
    assert (batch.position_ids.tolist(), batch.targets.tolist()) == ([[0, 1, 2, 0, 1]], [[2, 3, X, 5, X]])


def test_a_real_end_token_carries_loss_and_padding_does_not(build):
    batch = tl.Run(build(iter(["Hi"])), "pad", 4).batch(0)
    assert (batch.input_ids.tolist(), batch.targets.tolist()) == ([[17250, EOS, EOS, EOS]], [[EOS, X, X, X]])
    assert batch.attention_mask.tolist() == [[1, 1, 0, 0]]


@pytest.mark.bounds
@given(
    lengths, st.integers(1, 9), st.integers(1, 5), st.sampled_from(["concat", "pack", "pad", "windows"]), st.booleans()
)
def test_every_layout_accounts_for_every_token(pair, sizes, seq_len, batch_size, layout, isolate):
    corpus = pair(sizes)
    overlap = seq_len // 2 * (layout == "windows")
    run = tl.Run(corpus, layout, seq_len, batch_size, overlap=overlap, isolate=isolate)
    ids, targets, segments, positions = (
        whole(run, name) for name in ("input_ids", "targets", "segment_ids", "position_ids")
    )
    everything, openers = set(range(1, sum(sizes) + 1)), {int(ids[0]) for ids in corpus if len(ids)}
    assert np.array_equal(ids > 0, segments > 0)
    assert not (targets[ids == 0] != X).any()
    learned = sorted(targets[targets != X].tolist())
    if layout == "concat" and not isolate:
        assert learned == sorted(everything - {int(np.setdiff1d(ids[ids > 0], targets)[0])})
        assert np.array_equal(ids[:, 1:][ids[:, 1:] > 0], targets[:, :-1][ids[:, 1:] > 0])
    else:
        assert learned == sorted(everything - openers)
        assert np.array_equal(targets[targets != X], ids[targets != X] + 1)
        assert np.array_equal(positions == 0, np.diff(segments, axis=1, prepend=-1) != 0)
    if layout in ("pack", "pad"):
        assert sorted(ids[ids > 0].tolist()) == sorted(everything)
    for batch in run:
        for span in batch.spans:
            expected = corpus[span.document][span.start : span.start + span.length][: seq_len - span.column]
            assert batch.input_ids[span.row, span.column :][: len(expected)].tolist() == expected.tolist()


@pytest.mark.parametrize("no_eos", [False, True])
def test_the_windows_layout_gives_the_rows_of_windows(build, no_eos):
    bert, texts = tokenizer_of(BERT), [text for text in awkward_texts(60) if text]
    run = tl.Run(build(iter(texts), tokenizer=bert, no_eos=no_eos), "windows", 12, overlap=3, order="sequential")
    cut = tl.windows(texts, bert, 12, 3)
    assert np.array_equal(whole(run, "input_ids"), cut.input_ids)
    assert np.array_equal(whole(run, "attention_mask"), cut.attention_mask)
    assert set(run.batch(0).to_hf()) == {"input_ids", "attention_mask"}


def test_shards_change_nothing(build, write):
    source = write("a.txt", "".join(f"line {number} {'word ' * (number % 9)}\n" for number in range(200)))
    one, many = (tl.Run(build(source, shard_size=size), "concat", 16, 8) for size in (1 << 20, 300))
    assert len(many.corpora[0].prefixes) > 10
    assert np.array_equal(whole(one, "targets"), whole(many, "targets"))


def textbook_best_fit(sizes, width):
    gaps = []
    for size in sorted(sizes, reverse=True):
        at = bisect.bisect_left(gaps, size)
        bisect.insort(gaps, (gaps.pop(at) if at < len(gaps) else width) - size)
    return len(gaps)


@pytest.mark.bounds
@pytest.mark.parametrize(
    ("low", "high", "fill"), [(60, 400, 0.999), (1, 2048, 0.99), (300, 340, 0.93), (90, 130, 0.998)]
)
def test_packing_is_at_least_as_full_as_the_textbook_s(low, high, fill):
    sizes = np.random.default_rng(0).integers(low, high + 1, 20_000)
    rows = best_fit(sizes, 2048)
    assert sorted(rows.values.tolist()) == list(range(20_000))
    assert max(sizes[row].sum() for row in rows) <= 2048
    assert len(rows) <= textbook_best_fit(sizes.tolist(), 2048)
    assert sizes.sum() / (2048 * len(rows)) > fill


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize(("layout", "isolate"), [("pack", False), ("pad", False), ("concat", True), ("concat", False)])
def test_a_model_s_loss_is_that_of_each_piece_alone(pair, kind, layout, isolate):
    import torch

    model = tiny_model(kind, 64)
    batch = tl.Run(pair([5, 3, 19, 2, 7, 1, 4]), layout, 8, 12, isolate=isolate).batch(0)
    pieces = batch.segment_ids if isolate or layout != "concat" else batch.attention_mask
    total = 0
    for row, segment in {(row, segment) for row, segments in enumerate(pieces) for segment in segments if segment}:
        ids, targets = (
            torch.from_numpy(array[row][pieces[row] == segment]) for array in (batch.input_ids, batch.targets)
        )
        total += torch.nn.functional.cross_entropy(model(ids[None]).logits[0], targets, reduction="sum").item()
    assert model(**batch.to_hf()).loss.item() == pytest.approx(total / (batch.targets != X).sum(), rel=1e-5)


def test_empty_rows_have_no_loss_and_no_nan(pair):
    assert tiny_model("llama", 64)(**tl.Run(pair([3]), "pad", 4, 2).batch(0, slice(1, 2)).to_hf()).loss.item() == 0
