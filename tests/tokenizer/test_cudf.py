"""cuDF's hash files."""

import random

import pytest
from support import assert_exact, awkward_texts, pipeline_of

import tokenloom as tl
from tokenloom.tokenizer import cudf


def cudf_lookup(text, word):
    """The lookup as the format describes it, in unbounded integers."""
    lines = text.split("\n")
    multiplier, addend, bins = map(int, lines[:3])
    key = cudf.key_of(word)
    coefficient, offset = map(int, lines[3 + (multiplier * key + addend) % 2**64 % 281474976710677 % bins].split())
    if not coefficient & 255:
        return None
    inner = ((coefficient >> 16) * key + (coefficient >> 9 & 127)) % 2**64 % 281474976710677 % (coefficient & 255)
    entry = int(lines[4 + bins + offset + inner])
    return entry & 65535 if entry >> 16 == key else None


def test_keys():
    assert [cudf.key_of(word) for word in ("a", "the", "##ing", "中")] == [97, 499181363313, 233297689050786, 20013]


@pytest.mark.parametrize("casing", ["cased", "uncased"])
@pytest.mark.parametrize("kind", ["hash", "vocab"])
@pytest.mark.parametrize("parse_special", [False, True])
def test_real_files_give_the_ids_of_bert(shared, casing, kind, parse_special):
    path = shared / "cudf" / f"bert-base-{casing}-{kind}.txt"
    tokenizer = tl.Tokenizer(path, lowercase=casing == "uncased", parse_special=parse_special)
    texts = ["h\U000100b2", *awkward_texts(2000), *(shared / "real" / "banking77_test.csv").read_text().split("\n")]
    assert_exact(tokenizer, pipeline_of(f"google-bert/bert-base-{casing}"), texts)
    assert (tokenizer.frame, tokenizer.pad_id) == (([101], [102]), 0)


def test_a_written_file_is_what_cudf_reads(shared, tmp_path):
    vocabulary = shared / "cudf" / "sampled-vocab.txt"
    tl.write_hash_file(vocabulary, tmp_path / "hash.txt")
    words = cudf.parse_vocabulary(vocabulary.read_text())
    texts = [" ".join(words), *awkward_texts(200)]
    expected = tl.Tokenizer(vocabulary, lowercase=False).encode(texts).to_list()
    for path in (tmp_path / "hash.txt", *(shared / "cudf").glob("sampled-hash-*")):
        text = path.read_text()
        assert all(cudf_lookup(text, word) == id_ for word, id_ in list(words.items())[::7])
        assert tl.Tokenizer(path, lowercase=False).encode(texts).to_list() == expected


def test_the_limit_of_65536_tokens(write, tmp_path):
    words = ["[UNK]", "[CLS]", "[SEP]", *(f"w{number}" for number in range(65_534))]
    with pytest.raises(tl.TokenloomError, match="65,536 tokens, and this vocabulary has 65,537"):
        tl.write_hash_file(write("large.txt", "\n".join(words)), tmp_path / "hash.txt")
    tl.write_hash_file(write("full.txt", "\n".join(words[:-1])), tmp_path / "hash.txt")
    assert tl.Tokenizer(tmp_path / "hash.txt", lowercase=True).encode(["w65532 w0"]).to_list() == [[65_535, 3]]


def test_a_hash_file_says_what_it_cannot_do(shared, build):
    path = shared / "cudf" / "bert-base-cased-hash.txt"
    with pytest.raises(tl.TokenloomError, match="lowercase=True"):
        tl.Tokenizer(path)
    tokenizer = tl.Tokenizer(path, lowercase=False)
    for attempt in (lambda: tokenizer.decode([1]), lambda: build(iter(["a"]), tokenizer=tokenizer)):
        with pytest.raises(tl.TokenloomError, match=r"Use the vocab\.txt"):
            attempt()


def test_a_damaged_hash_file_is_refused(shared):
    lines = (shared / "cudf" / "sampled-hash-v25.02.txt").read_text().split("\n")
    draw = random.Random(0)
    for _ in range(60):
        at = draw.randrange(len(lines) - 5)
        damage = draw.choice([[], ["x"], ["-1"], ["9" * 20], [lines[at], lines[at]]])
        with pytest.raises(tl.InputError, match=r"hash\.txt"):
            cudf.parse("hash.txt", "\n".join(lines[:at] + damage + lines[at + 1 :]))


def test_an_id_far_past_the_vocabulary_is_damage(write, tmp_path):
    tl.write_hash_file(write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\nloom\n"), path := tmp_path / "hash.txt")
    entry = cudf.key_of("loom") << 16 | 4
    path.write_text(path.read_text().replace(str(entry), str(entry + 700)))
    with pytest.raises(tl.InputError, match="damaged"):
        tl.Tokenizer(path, lowercase=True)
