"""Each limit, from both sides. What is past one is tried in a process with a cap on memory and time."""

import json
import lzma
import struct
import sys
import zlib

import pytest
from models import ECHO
from support import ROOT, jsonl, python, texts_of
from workbooks import xlsx

import tokenloom as tl

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CAPPED = """
import json, resource, psutil, tokenloom as tl
from tokenloom.records import window

handler, corpus = "model/handler.py", tl.Corpus({corpus!r})
commands = [
    lambda path: tl.build(path, tokenizer=corpus.tokenizer, out="built", overwrite=True, workers=1),
    lambda path: tl.transform(path, "model", "results", handler=handler, workers=1),
    lambda path: tl.contamination(corpus, path, workers=1),
]

def refusal(command, path):
    try:
        command(path)
    except tl.InputError as error:
        return str(error)

for command in commands:
    command("sound.xlsx")  # so that all they need is loaded
process = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + (7 << 28),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 60,) * 2)
refusals = {{"full size": [refusal(commands[0], "endless.jsonl.zst")]}}
window.RECORD_LIMIT = 8 << 20  # to fill a real one takes a second each time
print(json.dumps(refusals | {{path: [refusal(command, path) for command in commands] for path in {paths!r}}}))
"""


def nested(levels):
    return '{"text": "a", "b": ' + "[" * levels + "]" * levels + "}"


def endless(start):
    """An archive of a few hundred kB, whose last record runs on for 16 GiB."""
    return zstd.compress(start) + zstd.compress(b"a" * (16 << 20)) * 1024


def zstd_with_window(log):
    packer = zstd.ZstdCompressor()
    frame = packer.compress(jsonl(["a"]).encode()) + packer.flush()
    return frame[:5] + bytes([log - 10 << 3]) + frame[6:]


def xz_with_window(code):
    """Code 38 is 2 GiB, and 39 is 3 GiB."""
    stream = lzma.compress(jsonl(["a"]).encode(), preset=0)
    assert stream[12:16] == b"\x02\x00\x21\x01"  # a block header of 12 bytes, with one LZMA2 filter
    header = stream[12:16] + bytes([code, 0, 0, 0])
    return stream[:12] + header + struct.pack("<I", zlib.crc32(header)) + stream[24:]


def xlsx_of_size(size):
    """A workbook whose directory says that its last part unpacks to this size."""
    content = bytearray(xlsx([["text"], ["a"]]))
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    return bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_past_each_limit_comes_a_clear_refusal(build, write, tmp_path):
    too_long, too_deep, too_wide = "a record is longer than 1 GiB", "nested more than 512", "window of more than 2 GiB"
    bombs = {
        "endless.jsonl.zst": (endless(b'{"text": "a"}\n{"text": "'), f"line 2: {too_long}"),
        "endless.json.zst": (endless(b'["a",\n"'), f"line 2: {too_long}"),
        "endless.csv.zst": (endless(b'text\na\n"'), f"line 3: {too_long}"),
        "endless.txt.zst": (endless(b"a\n"), f"line 2: {too_long}"),
        "deep.jsonl": (nested(513), too_deep),
        "deep.json": ("[" * 5_000_000, too_deep),
        "window.jsonl.zst": (zstd_with_window(32), too_wide),
        "window.jsonl.xz": (xz_with_window(39), too_wide),
        "large.xlsx": (xlsx_of_size(1 << 30), "larger than 1 GiB when unpacked"),
        "sparse.xlsx": (xlsx({1: ["text"], 1_000_000: [None] * 100 + ["a"]}), "a sheet is too large"),
    }
    for name, (content, _) in bombs.items():
        write(name, content)
    write("sound.xlsx", xlsx([["text"], ["a"]]))
    write("model/handler.py", ECHO)
    code = CAPPED.format(corpus=str(build(iter(["a"])).path), paths=list(bombs))
    refusals = json.loads(python(code, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "src")}))
    assert too_long in refusals["full size"][0]
    for name, (_, cause) in bombs.items():
        assert [name in refusal and cause in refusal for refusal in refusals[name]] == [True] * 3, refusals[name]


def test_what_is_at_a_limit_is_read(build, write, monkeypatch):
    for name, content in {
        "a.jsonl": nested(512),
        "a.jsonl.zst": zstd_with_window(31),
        "a.jsonl.xz": xz_with_window(38),
    }.items():
        assert texts_of(build(write(name, content))) == ["a"]
    monkeypatch.setattr("tokenloom.records.window.BLOCK_BYTES", 16)
    monkeypatch.setattr("tokenloom.records.window.RECORD_LIMIT", 1000)
    assert texts_of(build(write("a.txt", f"a\n{'b' * 1000}\nc\n"))) == ["a", "b" * 1000, "c"]
    with pytest.raises(tl.InputError, match="line 2: a record is longer"):
        build(write("a.txt", f"a\n{'b' * 1017}\nc\n"))
