"""What must hold from end to end, whatever the input."""

import csv
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import BERT, GPT2, awkward_texts, jsonl, oracle_of, pipeline_of, tokenizer_of

import tokenloom as tl
from tokenloom.tokenizer import cudf


def saved_every_way(texts):
    csv.writer(table := io.StringIO()).writerows([("id", "text"), *enumerate(texts)])
    pq.write_table(pa.table({"text": texts}), parquet := io.BytesIO(), row_group_size=20)
    array = json.dumps([{"text": text} for text in texts], ensure_ascii=False, indent=1)
    return {"a.jsonl": jsonl(texts), "b.json": array, "c.csv": table.getvalue(), "d.parquet": parquet.getvalue()}


@pytest.mark.parametrize(("name", "start", "end"), [(GPT2, [], 50256), (BERT, [101], 102)])
def test_any_records_decode_as_the_reference_decodes_them(build, write, name, start, end):
    texts, oracle = awkward_texts(120, seed=11), oracle_of(pipeline_of(name))
    paths = [write(file, content) for file, content in saved_every_way(texts).items()]
    corpus = build(paths, tokenizer=tokenizer_of(name), shard_size=12_000)
    rows = [oracle.encode(text, add_special_tokens=False).ids for text in texts if text]
    expected = [oracle.decode([*start, *ids, end], skip_special_tokens=False) for ids in rows]
    assert [corpus.text(document) for document in range(len(corpus))] == expected * len(paths)
    assert corpus.manifest.counts.records == len(texts) * len(paths)


@pytest.mark.bounds
@pytest.mark.parametrize("order", ["sequential", "shuffle"])
@pytest.mark.parametrize("layout", ["concat", "pack", "pad", "windows"])
def test_find_agrees_with_a_scan_of_the_batches(pair, layout, order):
    draw = random.Random(layout + order)
    lengths = [draw.choice([1, 2, 5, 8, 9, 30]) for _ in range(40)]
    corpus = pair(lengths, tokens=draw.choices([1, 2, 3], k=sum(lengths)))
    run = tl.Run(corpus, layout, 8, 3, order=order)
    for query in ([1], [2, 2], [3, 1, 2]):
        scanned = set()
        for step in range(run.steps):
            batch = run.batch(step)
            # A row's last token may be only a target.
            ids = np.column_stack([batch.input_ids, batch.targets[:, -1]])
            for row, column, _, _, _, length in (span[:6] for span in batch.spans.tolist()):
                held = ids[row, column : column + length].tolist()
                if layout in ("pack", "pad") and length > 1:
                    held[-1] = int(batch.targets[row, column + length - 2])
                scanned |= {(step + 1, row, column + at) for at in range(length) if held[at:][: len(query)] == query}
        sightings = [seen for hit in tl.find(run, query) for seen in hit.sightings if seen.length == len(query)]
        assert sorted((seen.step, seen.row, seen.column) for seen in sightings) == sorted(scanned) != []


def test_damage_to_a_hash_vocabulary_is_refused_or_confined_to_one_entry(write, tmp_path):
    """The format has no checksum, so another id or key can make another valid file."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"word{number}" for number in range(40))]
    tl.write_hash_file(write("vocab.txt", "\n".join(tokens)), tmp_path / "hash.txt")
    sound, refused = (tmp_path / "hash.txt").read_text(), 0

    def meaning(text):
        vocabulary = cudf.parse("hash.txt", text)
        return np.append(vocabulary.entries, np.array(vocabulary.trailer, np.uint64))

    expected = meaning(sound)
    for at in range(len(sound)):
        for text in (sound[:at], sound[:at] + ("7" if sound[at] != "7" else "8") + sound[at + 1 :]):
            try:
                assert (meaning(text) != expected).sum() <= 1
            except tl.InputError:
                refused += 1
    assert refused > 1.8 * len(sound)
