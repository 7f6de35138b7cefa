"""The steps that `find` names are those whose rows hold the hit."""

import random

import numpy as np
import pytest
from support import BERT, jsonl, tokenizer_of

import tokenloom as tl
from tokenloom.run.trace import sightings

LENGTHS = [5, 1, 23, 0, 8, 9, 2, 40, 7, 3, 16, 1, 1, 12] * 3
OURS = [
    {"layout": layout, "order": order, **more}
    for layout in ("concat", "pack", "pad", "windows")
    for order, more in [("sequential", {}), ("shuffle", {"steps": 90, "split": "1,3,1", "part": "validation"})]
]
REPLAYS = [
    {"order": "megatron", "steps": 50},
    {"order": "megatron", "steps": 50, "extra_token": False},
    {"order": "neox", "steps": 50, "round_size": 3},
    {"order": "neox", "steps": 50, "packing": "pack_until_overflow"},
    {"order": "neox", "steps": 50, "packing": "unpacked"},
]


def assert_traced(run):
    """Against a scan of every batch's spans."""
    draw = random.Random(0)
    spans = [(step, *span[:6]) for step in range(run.steps) for span in run.batch(step).spans.tolist()]
    total = 0
    for number, corpus in enumerate(run.corpora):
        documents = np.flatnonzero(corpus.lengths).repeat(3)
        starts = np.array([draw.randrange(length) for length in corpus.lengths[documents]])
        lengths = np.array([draw.randint(1, min(left, 12)) for left in corpus.lengths[documents] - starts])
        expected = [
            (hit, step + 1, row, column + low - first, low, high - low, high - low == length)
            for hit, (document, start, length) in enumerate(zip(documents, starts, lengths, strict=True))
            for step, row, column, member, held, first, size in spans
            if (member, held) == (number, document)
            and (low := max(start, first)) < (high := min(start + length, first + size))
        ]
        found = sightings(run, number, documents, starts, lengths)
        assert found[["hit", "step", "row", "column", "start", "length", "whole"]].tolist() == expected
        total += len(expected)
    assert total


@pytest.mark.bounds
@pytest.mark.parametrize("weights", [None, [5, 1, 2.5]])
@pytest.mark.parametrize("options", OURS + REPLAYS, ids=lambda options: "-".join(map(str, options.values())))
def test_every_layout_order_and_blend(pair, options, weights):
    corpora = [pair(LENGTHS[number:]) for number in range(len(weights or [1]))]
    overlap = 3 * (options.get("layout") == "windows")
    assert_traced(tl.Run(corpora, seq_len=8, batch_size=3, weights=weights, overlap=overlap, **options))


def test_windows_with_special_tokens(tmp_path):
    corpus = tl.build(iter(["a b c " * 9, "d", "e f " * 5]), tokenizer_of(BERT), tmp_path / "corpus")
    assert_traced(tl.Run(corpus, "windows", 8, 2, overlap=2))


@pytest.mark.parametrize("too_long", ["drop", "cut-start", "cut-end"])
@pytest.mark.parametrize("layout", ["pack", "pad"])
def test_examples_that_were_cut_or_dropped(tmp_path, layout, too_long):
    examples = [{"q": "a " * (size % 11 + 1), "a": "b " * (size % 7 + 1)} for size in range(30)]
    corpus = tl.build(examples, tokenizer_of(BERT), tmp_path / "corpus", prompt="q", completion="a")
    assert_traced(tl.Run(corpus, layout, 12, 2, too_long=too_long, steps=20))


def test_a_hit_is_in_the_ids_of_each_step_named_and_a_cut_one_is_marked(build, write):
    corpus = build(write("a.jsonl", jsonl([f"{'filler ' * number}the secret phrase here" for number in range(12)])))
    run = tl.Run(corpus, "concat", 16, 2, steps=12)
    hits = list(tl.find(run, "secret phrase here"))
    seen = [(hit, sighting) for hit in hits for sighting in hit.sightings]
    assert {sighting.whole for _, sighting in seen} == {True, False}
    for hit, sighting in seen:
        ids = run.sample(sighting.sample).tokens[sighting.column :][: sighting.length]
        assert sighting.step in hit.steps
        assert corpus.tokenizer.decode(ids) in " secret phrase here"
        assert np.array_equal(ids, hit.ids) == sighting.whole
    assert set(tl.find_line(run, "a.jsonl", 4)[0].steps) >= set(hits[3].steps)


def test_injected_text_is_found_and_what_it_hides_is_not_seen(build):
    plain = tl.Run(build(iter(["one two three four five six seven"])), "pack", 8, 1, steps=3)
    run = plain.inject(" secret word", step=2, column=2, ends=False)
    assert [hit.steps for hit in run.find("three four")] == [[1, 3]]
    assert [(s.step, s.length, s.whole) for s in run.find("two three")[0].sightings] == [
        (1, 2, True),
        (2, 1, False),
        (3, 2, True),
    ]
    (hit,) = run.find("ecret w")
    assert (str(hit.source), hit.context, hit.steps, hit.sightings[0].column) == ("<injected>", " secret word", [2], 2)
    assert not plain.find("ecret w")
    assert len(plain.corpora[0].find("three")) == 1
    with pytest.warns(UserWarning, match="1 hit.s. lie in injected text"):
        assert tl.edit(run, redact="find:wo", dry_run=True).counts["redacted"] == 1
