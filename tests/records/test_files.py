"""Finding files, unpacking them, and plain text."""

import bz2
import gzip
import io
import lzma
import sys
import tarfile

import pytest
from support import jsonl, lines_of, texts_of

import tokenloom as tl

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS = {"gz": gzip.compress, "zst": zstd.compress, "bz2": bz2.compress, "xz": lzma.compress}
codecs = pytest.mark.parametrize(("suffix", "compress"), CODECS.items())


@codecs
def test_every_member_of_an_archive_is_read(build, write, suffix, compress):
    many = jsonl(["b" * 50] * 60_000).encode()
    corpus = build(
        write(f"a.jsonl.{suffix}", compress(jsonl(["a"]).encode()) + compress(b"") + compress(many) + bytes(8))
    )
    assert (len(corpus), corpus.source(-1).line) == (60_001, 60_001)


@codecs
@pytest.mark.parametrize("damage", ["cut", "second member", "empty"])
def test_a_damaged_archive_stops_even_a_skipping_build(build, write, tmp_path, suffix, compress, damage):
    sound = compress(jsonl(["a", "b"]).encode())
    content = {"cut": sound[:-4], "second member": sound + b"?" + sound[1:], "empty": b""}[damage]
    with pytest.raises(tl.InputError, match=rf"a\.jsonl\.{suffix}.*the archive is (cut short|damaged|empty)"):
        build(write(f"a.jsonl.{suffix}", content), on_error="skip", out=tmp_path / "out")
    assert not (tmp_path / "out" / "manifest.json").exists()


@pytest.mark.parametrize("window_log", [28, 31])
def test_zstd_with_a_long_window(build, write, window_log):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: window_log})
    frame = packer.compress(jsonl(["a"]).encode()) + packer.flush()
    assert frame[5] >> 3 == window_log - 10
    assert texts_of(build(write("a.jsonl.zst", frame))) == ["a"]


def test_text_by_line_and_by_file(build, write):
    path = write("a.txt", "\ufeffone\r\n\ntwo\u2028still\x0ctwo\rtoo\nthree")
    corpus = build(path)
    assert (texts_of(corpus), lines_of(corpus)) == (["one", "two\u2028still\x0ctwo\rtoo", "three"], [1, 3, 4])
    assert texts_of(build(path, per_file=True)) == [path.read_bytes().decode("utf-8-sig")]


def test_folders_and_globs(build, write, tmp_path):
    for name in ("b/2.txt", "b/10.txt", "a.txt", "c [1].txt", ".hidden.txt", ".git/x.txt", "README.md"):
        write(f"data/{name}", name)
    write("data/d.csv.gz", gzip.compress(b"text\nd.csv.gz\n"))
    corpus = build(tmp_path / "data")
    assert texts_of(corpus) == ["a.txt", "b/10.txt", "b/2.txt", "c [1].txt", "d.csv.gz"]
    assert [corpus.source(n).path for n in range(5)] == [f"{tmp_path}/data/{name}" for name in texts_of(corpus)]
    assert "README.md" in corpus.manifest.notes[0]
    corpus = build([f"{tmp_path}/data/c [1].txt", f"{tmp_path}/data/**/*.txt"])
    assert texts_of(corpus) == ["c [1].txt", "a.txt", "b/10.txt", "b/2.txt"]
    assert "more than once" in corpus.manifest.notes[0]


def test_the_output_is_never_taken_for_input(build, write, tmp_path):
    write("data/shard-00000.jsonl", jsonl(["a", ""]))
    for out in ("out", "out", "other", ".", "."):
        assert texts_of(build(tmp_path / "data", out=tmp_path / "data" / out, format="jsonl")) == ["a"]


def test_what_is_no_data_file(build, write, tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("x.txt"), io.BytesIO())
    (tmp_path / "void").mkdir()
    for path, message in [
        (tmp_path / "a.tar.gz", "a tar archive"),
        (write("a.docx", b"PK\x03\x04rest"), "an Office file"),
        (tmp_path / "*.jsonl", "no such file"),
        (tmp_path / "void", "no data files"),
        (write("nothing.txt", "\n\n"), "There are no documents: of 2 records, 2 are empty"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            build(path)


@pytest.mark.parametrize(
    "content", ["one line\nText\nlast line\n", "| Kind | Text |\n| --- | --- |\n", "We have:\naudio, text, video\n"]
)
def test_prose_is_not_taken_for_csv(build, write, content):
    assert texts_of(build(write("README.md", content))) == content.splitlines()


@pytest.mark.parametrize("ending", ["", "\r", "\r\n", "\n"])
def test_lines_ended_by_cr(build, write, ending):
    corpus = build(write("a.txt", f"a\rb\rc{ending}"), shard_size=3)
    assert (texts_of(corpus), corpus.manifest.counts.records) == (["a", "b", "c"], 3)


def test_only_a_file_s_start_can_mark_an_archive(build, write):
    assert len(build(write("a.txt", "aaaa\nBZh91AY&SY is magic\ncc\n"), shard_size=3)) == 3


def test_a_byte_that_the_encoding_lacks_is_one_record_s_fault(build, write):
    path = write("a.txt", b"caf\xe9\n" * 1000 + b"\x81\n")
    with pytest.raises(tl.InputError, match=r"line 1001: .* not valid cp1252"):
        build(path, encoding="cp1252")
    assert set(texts_of(build(path, encoding="cp1252", on_error="skip"))) == {"café"}


def test_plain_text_has_no_fields(build, write):
    with pytest.raises(tl.InputError, match=r"no field 'body'.*--format"):
        build(write("a.txt", '{"body": "a"}'), text="body")
