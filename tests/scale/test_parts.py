import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GPT2, cli, contents, lines_of

import tokenloom as tl
from tokenloom.corpus import plan
from tokenloom.corpus.folder import Folder
from tokenloom.corpus.parts import Part, lacking
from tokenloom.corpus.shards import ShardMaker


@pytest.fixture
def part(build, data, tmp_path):
    def part(share=None, **options):
        return build(data, **{"out": tmp_path / "out", "shard_size": 30_000, "part": share} | options)

    return part


@pytest.fixture
def clean(build, data):
    return lambda **options: contents(build(data, shard_size=30_000, **options).path)


@pytest.fixture
def made(monkeypatch):
    names, make = [], ShardMaker.from_files
    monkeypatch.setattr(ShardMaker, "from_files", lambda *given: names.append(given[1]) or make(*given))
    return names


@given(st.integers(0, 60), st.integers(1, 70))
def test_the_parts_cover_the_shards_once_and_evenly(shards, total):
    shares = [Part(number, total).share(range(shards)) for number in range(total)]
    assert [shard for share in shares for shard in share] == list(range(shards))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_missing_parts_are_written_as_slurm_takes_them():
    assert "of 10: 0,2-4,9. " in str(lacking("out", list("abcdefghij"), set("acdej"), 10))


@pytest.mark.parametrize("text", ["3/3", "1", "-1/2", "0/0", "a/b", "/4"])
def test_a_wrong_part_is_refused_before_any_work(part, tmp_path, text):
    with pytest.raises(tl.TokenloomError, match="I from 0 to N - 1"):
        part(text)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [{"part": "0/2"}, {"finish": True}, {"executor": "ray"}])
def test_a_stream_cannot_be_shared_out(build, options):
    with pytest.raises(tl.TokenloomError, match="only once, by one process"):
        build(iter(["a"]), **options)


def test_jobs_that_run_at_once_give_the_bytes_of_one_build(data, clean, tmp_path):
    arguments = "build", data, "-t", GPT2, "--shard-size", 30_000, "-o", tmp_path / "out", "--json"
    command = [sys.executable, "-m", "tokenloom", *map(str, arguments), "--part"]
    # Part 1 runs twice, as when a scheduler takes a job for dead.
    jobs = [subprocess.Popen([*command, f"{number}/2"], stdout=subprocess.PIPE) for number in (0, 1, 1)]
    reports = [json.loads(job.communicate()[0]) for job in jobs]
    whole = json.loads(cli(*arguments, "--finish").stdout)
    assert reports[0]["tokens"] + reports[1]["tokens"] == whole["tokens"]
    assert contents(tmp_path / "out") == clean()


def test_finish_names_the_missing_parts_and_reads_no_input(part, clean, made, tmp_path, monkeypatch):
    with pytest.raises(tl.TokenloomError, match="no part has begun"):
        part(finish=True)
    part("3/5")
    part((1, 5))
    with pytest.raises(tl.TokenloomError, match=r"Missing parts of 5: 0,2,4\. "):
        part(finish=True)
    with pytest.raises(tl.TokenloomError, match=r"unfinished build.*--finish"):
        tl.Corpus(tmp_path / "out")
    for number in (4, 2, 2, 0):
        part(f"{number}/5")
    with monkeypatch.context() as patch:
        patch.setattr(plan, "survey", lambda _: pytest.fail("an input was read"))
        patch.setattr(plan, "damaged_files", lambda *_: pytest.fail("a shard was read"))
        shards = part(finish=True).manifest.shards
    assert sorted(made) == [shard.name for shard in shards]
    part("2/5")
    part(finish=True)
    assert len(made) == len(shards) > 5
    assert contents(tmp_path / "out") == clean()


def test_more_parts_than_shards_and_parts_without_documents(build, write, tmp_path):
    source, out = write("a.txt", "\n" * 30 + "a\n"), tmp_path / "out"
    assert sum(build(source, out=out, shard_size=10, part=(n, 7)).counts.empty for n in range(7)) == 30
    assert lines_of(build(source, out=out, shard_size=10, finish=True)) == [31]


def test_a_plain_build_does_what_the_parts_left(part, clean, made, tmp_path):
    mine = part("1/3").shards
    part()
    assert all(made.count(name) == 1 for name in mine)
    assert contents(tmp_path / "out") == clean()


def test_an_input_that_changes_between_parts_is_never_mixed(part, clean, data, tmp_path):
    """One more line early in the file, at the same size and mtime, moves the lines of every later piece."""
    for number in range(20):
        part((number, 20))
    source = data / "a.jsonl"
    old, time = source.read_bytes(), source.stat().st_mtime_ns
    first, rest = old.split(b"\n", 1)
    source.write_bytes(b'"a"\n"' + b"b" * (len(first) - 6) + b'"\n' + rest)
    os.utime(source, ns=(time, time))
    with pytest.raises(tl.TokenloomError, match="Missing parts of 20") as error:
        part(finish=True)
    pieces = sum(shard.inputs[0].piece.path == str(source) for shard in part().manifest.shards)
    assert f" {pieces} of its " in str(error.value)
    assert contents(tmp_path / "out") == clean()


def test_a_shard_damaged_after_its_part_is_missing(part, clean, tmp_path):
    part("0/2"), part("1/2")
    (path := tmp_path / "out" / "shard-00001.bin").write_bytes(path.read_bytes()[::-1])
    with pytest.raises(tl.TokenloomError, match=r"Missing parts of 2: 0\. "):
        part(finish=True)
    part("0/2"), part(finish=True)
    assert contents(tmp_path / "out") == clean()


def test_one_part_mends_a_finished_corpus(part, clean, made, tmp_path):
    part()
    (tmp_path / "out" / "shard-00001.idx").unlink()
    made.clear()
    part("0/2"), part("1/2"), part(finish=True)
    assert made == ["shard-00001"]
    assert contents(tmp_path / "out") == clean()


def test_parts_of_another_job_need_overwrite_and_share_no_shard(part, clean, tmp_path):
    part(shard_size=15_000)
    with pytest.raises(tl.TokenloomError, match="another shard_size"):
        part("0/2")
    part("0/2", overwrite=True), part("1/2", overwrite=True)
    with pytest.raises(tl.TokenloomError, match="another end"):
        part("1/2", no_eos=True)
    part("1/2", no_eos=True, overwrite=True)
    with pytest.raises(tl.TokenloomError, match=r"Missing parts of 2: 0\. "):
        part(finish=True, no_eos=True)
    part("0/2", no_eos=True), part(finish=True, no_eos=True)
    assert contents(tmp_path / "out") == clean(no_eos=True)


def test_parts_and_a_whole_build_keep_each_other_out(part, tmp_path):
    with Folder(tmp_path / "out"), pytest.raises(tl.TokenloomError, match="Another build"):
        part("0/2")
    with Folder(tmp_path / "out", shared=True), pytest.raises(tl.TokenloomError, match="Another build"):
        part()


def test_parts_that_overwrite_a_corpus_in_a_store_at_once(part, clean, store, bucket):
    store.copy(part(no_eos=True, shard_size=25_000).path, f"{bucket}/out")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: part((number, 3), out=f"{bucket}/out", overwrite=True), range(3)))
    part(out=f"{bucket}/out", finish=True)
    assert store.contents(f"{bucket}/out") == clean()


def test_a_file_whose_lines_end_with_cr_is_not_cut(build, write):
    source = write("a.txt", "a line\r" * 20_000 + "\n")
    assert len(build(source, shard_size=50_000).manifest.shards) == 1
