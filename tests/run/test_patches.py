import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BERT, EOS, tokenizer_of, write_pair

import tokenloom as tl
from tokenloom.run.pieces import describe_rows

ARRAYS = ("input_ids", "targets", "position_ids", "segment_ids")
SHAPES = [
    {"layout": "concat"},
    {"layout": "concat", "isolate": True},
    {"layout": "pack"},
    {"order": "neox"},
    {"order": "megatron", "extra_token": False},
]


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    return [write_pair(folder / "a", [5, 3, 19, 2, 7, 1, 12]), write_pair(folder / "b", [4, 9, 30], first=100)]


def arrays(run):
    return {name: np.concatenate([getattr(batch, name) for batch in run]) for name in ARRAYS}


@settings(max_examples=120)
@given(shape=st.sampled_from(SHAPES), blend=st.booleans(), data=st.data())
def test_patches_overwrite_one_sample_and_no_other(corpora, shape, blend, data):
    original = run = tl.Run(corpora[: 1 + blend], seq_len=8, batch_size=2, steps=4, **shape)
    sample, width = data.draw(st.integers(0, 7)), run.sample_width
    tokens, length = run.sample(sample).tokens.copy(), run.sample(sample).length
    for first in (1000, 2000):
        column = data.draw(st.integers(0, min(length, width - 1)))
        ids = first + np.arange(data.draw(st.integers(1, width - column)))
        run = run.inject(ids, sample=sample, column=column)
        tokens[column : column + len(ids)], length = ids, max(length, column + len(ids))
    assert (run.sample(sample).tokens.tolist(), run.sample(sample).length) == (tokens.tolist(), length)
    seen = [sighting for hit in run.find([2000]) if hit.injected for sighting in hit.sightings]
    assert [(sighting.sample, sighting.column) for sighting in seen] == [(sample, column)]

    before, after = arrays(original), arrays(run)
    for name in ARRAYS:
        assert np.array_equal(np.delete(before[name], sample, 0), np.delete(after[name], sample, 0))
    assert np.array_equal(after["input_ids"][sample], tokens[:8])
    segments = run.take([sample], shifted=False).segment_ids[0]
    learned = (segments[1:] > 0) & (run.form.joined or segments[1:] == segments[:-1])
    assert np.array_equal(after["targets"][sample][: width - 1], np.where(learned, tokens[1:], -100))
    joins = segments[1:length] == segments[: length - 1]
    assert (np.diff(tokens[:length])[joins] == 1).all()


def test_text_is_injected_as_a_document_and_survives_saving(build, tmp_path):
    run = tl.Run(build(["one two three four five six"] * 5), seq_len=8, batch_size=2, order="sequential")
    run.save(tmp_path / "plain.json")
    patched = run.inject("hello world", step=2, row=1, column=2)
    assert patched.sample(3).tokens[2:5].tolist() == [31373, 995, EOS]
    assert run.inject("hello", sample=0, ends=False).patches[0].ids == (31373,)
    assert not run.patches
    assert "patches" not in json.loads((tmp_path / "plain.json").read_text())
    patched.save(tmp_path / "patched.json")
    for copy in (tl.Run.load(tmp_path / "patched.json"), pickle.loads(pickle.dumps(patched))):
        assert copy.fingerprint == patched.fingerprint != run.fingerprint
        assert np.array_equal(copy.batch(1).targets, patched.batch(1).targets)
    piece = describe_rows(patched, 1, slice(1, 2))[0]["pieces"][1]
    assert (piece["patch"], piece["stretches"]) == (0, [{"text": "hello world<|endoftext|>", "learned": True}])
    served = list(tl.Loader(patched, rank=1, world_size=2))[1]["input_ids"]
    assert served.tolist() == [patched.sample(3).tokens[:8].tolist()]


def test_rows_that_may_not_be_cut_are_replaced_whole(build):
    examples = build([{"q": "a b", "a": " c"}] * 4, prompt="q", completion="a")
    batch = tl.Run(examples, seq_len=8).inject("hello world", sample=0).batch(0)
    assert batch.targets.tolist() == [[995, EOS] + [-100] * 6]
    assert batch.segment_ids.tolist() == [[1, 1, 1] + [0] * 5]
    windows = tl.Run(build(["a b c d e f g h"], tokenizer=tokenizer_of(BERT)), "windows", 6, overlap=1)
    assert windows.inject("hello", sample=1).sample(1).tokens.tolist() == [101, 7592, 102, 0, 0, 0]
    with pytest.raises(tl.TokenloomError, match="room for 4"):
        windows.inject("a b c d e", sample=1)
    with pytest.raises(tl.TokenloomError, match="replaced whole"):
        windows.inject("a", sample=1, column=1)


@pytest.mark.parametrize(
    ("content", "where", "message"),
    [
        ([1] * 10, {"sample": 0}, "room for 9"),
        ([70_000], {"sample": 0}, "does not fit"),
        ([], {"sample": 0}, "no tokens"),
        ("text", {"sample": 0}, "--tokenizer"),
        ([1], {"sample": 2}, "no sample 2"),
        ([1], {"sample": 0.5}, "whole number"),
        ([1], {"step": 0}, "no step 0"),
        ([1], {"step": 1, "row": 2}, "no row 2"),
        ([1], {"sample": 1, "column": 4}, "no column 4"),
        ([1], {"sample": 1, "step": 1}, "Say where"),
    ],
)
def test_bad_injections(pair, content, where, message):
    with pytest.raises(tl.TokenloomError, match=message):
        tl.Run(pair([11]), seq_len=8, batch_size=2, order="sequential").inject(content, **where)
