"""Parquet, Arrow, and records that come from Python."""

import csv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import lines_of, texts_of

import tokenloom as tl

TABLE = pa.table({"text": ["a", None, "b", ""], "id": [1, 2, None, 4], "meta": [{"url": "u", "tags": [1]}] * 4})


def test_files(build, tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet", row_group_size=2)
    for name, writer in (("file.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)):
        with writer(tmp_path / name, TABLE.schema) as out:
            out.write_table(TABLE, max_chunksize=3)
    for name in ("a.parquet", "file.arrow", "stream.arrow"):
        corpus = build(tmp_path / name, keep="id,meta.url,meta.tags")
        assert (texts_of(corpus), lines_of(corpus), corpus.manifest.counts.empty) == (["a", "b"], [1, 3], 2)
        assert corpus.source(0).fields == {"id": "1", "meta.url": "u", "meta.tags": "[1]"}
        assert corpus.source(1).fields["id"] is None
        assert texts_of(build(tmp_path / name, text="meta.url")) == ["u"] * 4


def test_anything_that_exports_arrow(build):
    import datasets
    import pandas as pd
    import polars as pl

    frame = TABLE.to_pandas().assign(mixed=[1, "x", None, 2.5])
    reordered = datasets.Dataset(TABLE.take([3, 2, 1, 0])).select([3, 2, 1, 0])
    tables = TABLE, TABLE.to_batches()[0], TABLE.to_reader(), frame, pl.from_arrow(TABLE), reordered
    columns = TABLE["text"], TABLE["text"].chunk(0), pd.Series(["a", None, "b"]), pl.Series(["a", None, "b"])
    for source in (*tables, *columns, reordered.to_iterable_dataset()):
        corpus = build(source)
        assert (texts_of(corpus), lines_of(corpus)) == (["a", "b"], [1, 3]), type(source)


def test_iterables(build):
    def refilled():
        record = {}
        for number in range(3):
            record |= {"text": f"t{number}", "n": number}
            yield record

    corpus = build(refilled(), keep=["n"])
    assert (texts_of(corpus), corpus.source(2).fields, corpus.source(2).path) == (
        ["t0", "t1", "t2"],
        {"n": "2"},
        "<generator>",
    )
    corpus = build(["one text", None, "hi \ud83d", {"text": "d"}])
    assert (texts_of(corpus), lines_of(corpus)) == (["one text", "hi \ufffd", "d"], [1, 3, 4])
    assert corpus.manifest.counts.repaired == 1


def test_a_list_is_paths_or_texts(build, write):
    path = str(write("a.txt", "from the file\n"))
    assert texts_of(build([path])) == ["from the file"]
    assert texts_of(build(iter([path]))) == [path]
    assert texts_of(build(Path(path).parent.glob("*.txt"))) == texts_of(build({path})) == ["from the file"]
    for typo in ("typo.jsonl", "nope/*", "nope/my data.jsonl", "nope/"):
        with pytest.raises(tl.InputError, match="no such file"):
            build([typo])
    with pytest.raises(tl.TokenloomError, match="paths or texts"):
        build([path, "a text"])


def test_bad_tables(build, write, tmp_path):
    pq.write_table(TABLE, whole := tmp_path / "a.parquet")
    for source, options, message in [
        (whole, {"text": "body"}, r"fields are: 'meta\.url', 'meta\.tags', 'text', 'id', 'meta'"),
        (whole, {"text": "id"}, "line 1: the field 'id' holds int64"),
        (whole, {"keep": "uri"}, "no field 'uri'.*'id'.*--keep"),
        (write("cut.parquet", whole.read_bytes()[:-9]), {}, r"cut\.parquet: this cannot be read as Parquet"),
        (write("junk.arrow", b"junk" * 9), {}, "cannot be read as Arrow"),
        (pa.table({"text": [b"a", b"\xff"]}), {}, "line 2: the field 'text' is not UTF-8"),
        (iter(["a", 7]), {}, "line 2: the field 'text' holds a number"),
        (iter([{"body": "a"}]), {}, "fields are: 'body'"),
        ({"text": ["a"]}, {}, "not a source of records"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            build(source, **options)


def test_the_files_of_parquet_testing(shared, build):
    checked = 0
    for path in (shared / "real" / "parquet").glob("*.parquet"):
        table = pq.read_table(path)
        expectation = Path(str(path).replace(".parquet", "_expect.csv"))
        for index, field in enumerate(table.schema):
            if field.type not in (pa.string(), pa.binary()) or table[index].null_count == len(table):
                continue
            values = table[index].cast(pa.string()).to_pylist()
            if expectation.exists():
                values = [row[index] for row in csv.reader(expectation.read_text().splitlines()[1:])]
            corpus = build(path, text=field.name)
            assert list(zip(lines_of(corpus), texts_of(corpus), strict=True)) == [
                row for row in enumerate(values, 1) if row[1]
            ]
            checked += 1
    assert checked > 20


def test_columns_of_python_objects(build, gpt2):
    import pandas as pd

    frame = pd.DataFrame({"text": ["x\ud83d", 3, float("nan"), "b"], "mixed": [1, "x", None, 2.5]}, dtype=object)
    corpus = build(frame, on_error="skip", keep="mixed")
    assert (texts_of(corpus), corpus.source(1).fields) == (["x\ufffd", "b"], {"mixed": "2.5"})
    assert [(record.line, record.reason) for record in corpus.dropped()] == [(2, "not text"), (3, "empty")]
    assert gpt2.encode(frame["text"][2:]).to_list() == [[], [65]]
    with pytest.raises(tl.InputError, match="fields are: 'text', 'mixed'"):
        build(frame, text="body")


def test_a_dataset_s_transform_and_its_saved_folder(build, tmp_path):
    import datasets

    dataset = datasets.Dataset.from_dict({"text": ["a"]})
    assert texts_of(build(dataset.with_transform(lambda rows: {"text": [text.upper() for text in rows["text"]]}))) == [
        "A"
    ]
    dataset.save_to_disk(tmp_path / "saved")
    assert texts_of(build(tmp_path / "saved")) == ["a"]
