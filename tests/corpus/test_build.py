import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from support import (
    BERT,
    EOS,
    GPT2,
    ROBERTA,
    T5,
    awkward_texts,
    cli,
    contents,
    jsonl,
    lines_of,
    pipeline_of,
    texts_of,
    tokenizer_of,
)

import tokenloom as tl
from tokenloom.corpus.folder import Folder
from tokenloom.corpus.shards import ShardMaker
from tokenloom.corpus.verify import verify
from tokenloom.tokenizer.words.engine import WordEngine

TEXTS = awkward_texts(3000)


@pytest.fixture
def data(write, tmp_path, monkeypatch):
    """Three formats, which small blocks and a shard size of 30,000 cut into many parts."""
    monkeypatch.setattr("tokenloom.records.window.BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr("tokenloom.records.reader.BLOCK_BYTES", 1 << 12)
    write("data/a.jsonl", jsonl(TEXTS[:2000]))
    pq.write_table(pa.table({"text": TEXTS[2000:]}), tmp_path / "data" / "b.parquet", row_group_size=100)
    write("data/c.txt", "last\n")
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("name", "options", "text", "ids"),
    [
        (GPT2, {}, "hi", [5303, EOS]),
        (GPT2, {"no_eos": True}, "hi", [5303]),
        (GPT2, {"eos": "!"}, "hi", [5303, 0]),
        (GPT2, {}, "<|endoftext|>", [27, 91, 437, 1659, 5239, 91, 29, EOS]),
        (GPT2, {"parse_special": True}, "hi<|endoftext|>", [5303, EOS]),
        (ROBERTA, {}, "hi", [0, 3592, 2]),
        (ROBERTA, {"parse_special": True}, "<s>hi</s>", [0, 3592, 2]),
        (BERT, {}, "hi", [101, 7632, 102]),
        (T5, {}, "hi", [7102, 1]),
    ],
)
def test_a_document_has_one_start_and_one_end(build, name, options, text, ids):
    assert build(iter([text]), tokenizer=tokenizer_of(name), **options)[0].tolist() == ids


def test_an_unknown_end_token_fails_before_any_work(build, tmp_path):
    with pytest.raises(tl.TokenloomError, match=r"no token '</s>'.*<\|endoftext\|>"):
        build(iter(["a"]), eos="</s>", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("highest", "dtype"), [(65_535, np.uint16), (65_536, np.int32)])
def test_the_width_follows_the_highest_id(build, highest, dtype):
    library = tokenizers.Tokenizer.from_str(pipeline_of(GPT2))
    library.add_tokens([f"<t{id_}>" for id_ in range(50_257, highest + 1)])
    corpus = build(iter([f"a<t{highest}>"]), tokenizer=library)
    assert (corpus[0].tolist(), corpus.dtype) == ([64, highest, EOS], dtype)


def test_shards_keep_order_and_lines(build, data):
    corpus = build(data, shard_size=30_000)
    assert len(corpus.prefixes) > 8
    assert len({source.piece for shard in corpus.manifest.shards for source in shard.inputs if source.piece.rows}) > 1
    assert texts_of(corpus) == [text for text in TEXTS if text] + ["last"]
    assert lines_of(corpus) == [index % 2000 + 1 for index, text in enumerate(TEXTS) if text] + [1]
    assert corpus.manifest.counts.empty == TEXTS.count("") == len(list(corpus.dropped()))


def test_a_stream_is_sharded_too(build, monkeypatch):
    monkeypatch.setattr("tokenloom.records.objects.BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr("tokenloom.records.reader.BLOCK_BYTES", 1 << 12)
    corpus = build(iter(TEXTS), shard_size=30_000)
    assert len(corpus.prefixes) > 5
    assert list(zip(lines_of(corpus), texts_of(corpus), strict=True)) == [row for row in enumerate(TEXTS, 1) if row[1]]


def test_a_shard_with_no_documents_has_no_token_files(build, write):
    corpus = build(write("a.txt", "a\n" + "\n" * 30 + "b\n"), shard_size=10)
    assert (texts_of(corpus), lines_of(corpus)) == (["a", "b"], [1, 32])
    assert sorted(path.stem for path in corpus.path.glob("*.idx")) == ["shard-00000", "shard-00003"]


def test_the_bytes_do_not_depend_on_workers(build, data):
    one, four = (build(data, workers=workers, shard_size=100_000).path for workers in (1, 4))
    assert contents(one) == contents(four)


def test_the_first_bad_line_is_reported_whatever_the_timing(build, data):
    lines = jsonl(TEXTS[:2000]).split("\n")
    lines[1500] = lines[1700] = "{"
    (data / "a.jsonl").write_text("\n".join(lines))
    with pytest.raises(tl.InputError, match="line 1501:"):
        build(data, workers=4, shard_size=100_000)
    corpus = build(data, on_error="skip", shard_size=100_000)
    assert [(record.line, record.reason) for record in corpus.dropped() if record.cause] == [
        (1501, "malformed"),
        (1701, "malformed"),
    ]
    counts = corpus.manifest.counts
    assert (counts.records, counts.skipped) == (3001, 2)


def test_a_wrong_id_never_ends_in_a_corpus(build, tmp_path, monkeypatch):
    tokenizer, encode = tl.Tokenizer(GPT2), WordEngine.encode
    assert tokenizer.engine == "words"

    def wrong(self, texts):
        ids, doubtful = encode(self, texts)
        return tl.Ragged(ids.values ^ 1, ids.offsets), doubtful

    monkeypatch.setattr(WordEngine, "encode", wrong)
    for texts in (["short"], ["long " * 5000]):
        with pytest.raises(tl.TokenloomError, match=r"audit.*--engine tokenizers"):
            build(iter(texts), tokenizer=tokenizer, out=tmp_path / "out")
        assert not (tmp_path / "out" / "manifest.json").exists()


class Crash(BaseException):
    pass


def test_a_crash_at_any_file_operation_resumes_to_the_same_bytes(build, write, tmp_path, monkeypatch):
    source = write("a.txt", "one line\n\nanother line\na third\n")
    clean = contents(build(source, shard_size=12).path)
    countdown = 0

    def fragile(function):
        def call(*arguments, **options):
            nonlocal countdown
            if (countdown := countdown - 1) == 0:
                raise Crash
            return function(*arguments, **options)

        return call

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, fragile(getattr(os, name)))
    for crash_at in range(1, 200):
        countdown, out = 0, tmp_path / f"out-{crash_at}"
        old = contents(build(source, out=out, no_eos=True).path)
        countdown = crash_at
        try:
            build(source, out=out, shard_size=12, overwrite=True)
            break
        except Crash:
            if (out / "manifest.json").exists():
                assert {name: data for name, data in contents(out).items() if "unfinished" not in name} in (old, clean)
        build(source, out=out, shard_size=12, overwrite=True)
        assert contents(out) == clean
    assert 20 < crash_at < 199


def test_a_killed_build_resumes_at_the_last_whole_shard(write, tmp_path):
    arguments = "build", write("a.jsonl", jsonl(TEXTS * 5)), "-t", GPT2, "--shard-size", "20000", "-o"
    assert cli(*arguments, tmp_path / "clean").returncode == 0
    out = tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "tokenloom", *map(str, arguments), out]) as process:
        while not (out / "shard-00003.bin").exists() and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(tl.TokenloomError, match="unfinished build"):
        tl.Corpus(out)
    first = (out / "shard-00001.bin").stat().st_mtime_ns
    assert cli(*arguments, out, "--workers", 3).returncode == 0
    assert (out / "shard-00001.bin").stat().st_mtime_ns == first
    assert contents(out) == contents(tmp_path / "clean")


def test_a_full_disk_is_a_clear_error_and_resumes(build, write, tmp_path):
    import resource

    paths = write("a.txt", "small\n"), write("b.jsonl", jsonl(["word " * 100_000]))
    arguments = "build", *paths, "-t", GPT2, "--shard-size", 5, "-o", tmp_path / "out"
    clean = build(list(paths), shard_size=5)
    result = cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert (result.returncode, "no room left" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert not (tmp_path / "out" / "manifest.json").exists()
    assert cli(*arguments).returncode == 0
    assert contents(tmp_path / "out") == contents(clean.path)


def test_a_second_build_into_the_folder_is_refused(build, write, tmp_path):
    source = write("a.txt", "a\n")
    with Folder(tmp_path / "out"), pytest.raises(tl.TokenloomError, match="Another build"):
        build(source, out=tmp_path / "out", overwrite=True)
    assert len(build(source, out=tmp_path / "out")) == 1


def test_the_same_job_is_a_no_op_and_mends_damage(build, data, tmp_path, monkeypatch):
    out = build(data, shard_size=100_000).path
    before, made, make = contents(out), [], ShardMaker.from_files
    monkeypatch.setattr(
        ShardMaker, "from_files", lambda self, name, *rest: made.append(name) or make(self, name, *rest)
    )
    os.utime(data / "a.jsonl")
    build(data, out=out, shard_size=100_000)
    assert made == []
    (out / "shard-00002.bin").write_bytes(before["shard-00002.bin"][::-1])
    (out / "tokenizer" / "tokenizer.json").unlink()
    build(data, out=out, shard_size=100_000)
    assert (made, contents(out)) == (["shard-00002"], before)


def test_a_different_job_needs_overwrite_which_spares_other_files(build, write, tmp_path):
    source, out = write("a.txt", "a\nb\n"), tmp_path / "out"
    build(source, out=out, shard_size=2)
    mine = [write(f"out/{name}", "mine") for name in ("notes.txt", "shard-00000.jsonl", "tokenizer/README")]
    for inputs, options, message in [
        (source, {"no_eos": True}, "another end"),
        (iter(["a"]), {}, "cannot be compared"),
    ]:
        with pytest.raises(tl.TokenloomError, match=f"{message}.*--overwrite"):
            build(inputs, out=out, shard_size=2, **options)
    stamp = source.stat().st_mtime_ns
    os.utime(write("a.txt", "a\nc\n"), ns=(stamp, stamp))
    with pytest.raises(tl.TokenloomError, match="input has changed"):
        build(source, out=out, shard_size=2)
    with pytest.raises(tl.InputError, match="no field"):
        build(write("b.jsonl", "{}"), out=out, overwrite=True)
    assert texts_of(tl.Corpus(out)) == ["a", "b"]
    assert texts_of(build(source, out=out, overwrite=True)) == ["a", "c"]
    assert not (out / "shard-00001.bin").exists()
    assert [path.read_text() for path in mine] == ["mine"] * 3


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.bin", "tokenizer/tokenizer.json"])
def test_a_stranger_s_file_is_never_replaced(build, write, tmp_path, name):
    with pytest.raises(tl.TokenloomError, match="no documents"):
        build(iter([""]), out=tmp_path / "out")
    theirs = write(f"out/{name}", "{}")
    for _ in range(2):
        with pytest.raises(tl.TokenloomError, match="not written by tokenloom"):
            build(iter(["a"]), out=tmp_path / "out", overwrite=True)
    assert theirs.read_text() == "{}"


def test_a_mended_input_resumes(build, write, tmp_path):
    source = write("a.jsonl", jsonl(["a"] * 200_000) + "{\n")
    with pytest.raises(tl.InputError, match="line 200001"):
        build(source, out=tmp_path / "out", shard_size=2_500_000)
    first = (tmp_path / "out" / "shard-00000.bin").stat().st_mtime_ns
    write("a.jsonl", jsonl(["a"] * 200_000 + ["b"]))
    assert len(build(source, out=tmp_path / "out", shard_size=2_500_000)) == 200_001
    assert (tmp_path / "out" / "shard-00000.bin").stat().st_mtime_ns == first


def test_an_input_that_changes_under_the_build(build, write):
    source = write("a.txt", "a\n")
    with pytest.raises(tl.InputError, match="changed during the build"):
        build(source, progress=lambda done, total: source.write_text("bb\n"))


def test_progress_reaches_the_total(build, data):
    calls = []
    build(data, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1][0] == pytest.approx(sum(path.stat().st_size for path in data.iterdir()), abs=20) == calls[-1][1]


def test_other_tools_read_the_manifest_source_map_and_tokenizer(build, write):
    from transformers import AutoTokenizer

    source = write("a.jsonl", jsonl([{"text": "Hi", "id": "x"}, {"text": "b"}]))
    out = build(source, keep="id", tokenizer=tokenizer_of(BERT)).path
    assert pq.read_table(out / "shard-00000.sources.parquet").to_pylist() == [
        {"source_path": str(source), "source_line": line, "source_item": None, "id": id_}
        for line, id_ in ((1, "x"), (2, None))
    ]
    assert json.loads((out / "manifest.json").read_text())["libraries"]["tokenizers"] == tokenizers.__version__
    assert AutoTokenizer.from_pretrained(out / "tokenizer")("Hi").input_ids == [101, 7632, 102]


def test_the_old_corpus_stays_until_new_documents_are_ready(build, write, tmp_path):
    source, out = write("a.jsonl", jsonl(["a"])), tmp_path / "out"
    before = contents(build(source, out=out).path)
    broken = write("b.jsonl", jsonl(["b"] * 400_000) + "{")
    for inputs, options in [(source, {"text": "txet", "on_error": "skip"}), ([source, broken], {})]:
        with pytest.raises(tl.TokenloomError, match=r"no field 'txet'|not valid JSON"):
            build(inputs, out=out, overwrite=True, **options)
        assert contents(out) == before
    stray = write("out/shard-00007.bin", "mine")
    with pytest.raises(tl.TokenloomError, match="not written by tokenloom"):
        build(source, out=out, overwrite=True, no_eos=True)
    assert verify(tl.Corpus(out)) == [f"{stray}: the manifest does not list it"]
