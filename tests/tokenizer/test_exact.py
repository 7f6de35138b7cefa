"""Every engine gives the ids of `tokenizers`."""

import functools
import json
import os
import re

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BERT, GPT2, PYTHIA, ROBERTA, ROOT, SMOL, T5, assert_exact, awkward_text, awkward_texts, pipeline_of
from tokenizers import Regex, normalizers, pre_tokenizers

import tokenloom as tl

REAL = {
    GPT2: "words",
    BERT: "words",
    "google-bert/bert-base-cased": "words",
    "google-bert/bert-base-multilingual-cased": "words",
    "sentence-transformers/all-MiniLM-L6-v2": "words",
    T5: "words",
    "google/flan-t5-small": "words",
    "FacebookAI/xlm-roberta-base": "words",
    SMOL: "words",
    ROBERTA: "words",
    "answerdotai/ModernBERT-base": "gigatoken",
    PYTHIA: "gigatoken",
}

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER, _LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
SPLITS = {
    "llama3": [rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"],
    "qwen": [rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"],
    "o200k": [
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
        rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        "[一-龥\u3040-ゟ゠-ヿ]+",
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}
TRAINED = dict.fromkeys([*SPLITS, "sentencepiece", "metaspace"], "gigatoken")
ALL = REAL | TRAINED


@functools.cache
def pipeline(name):
    """A real tokenizer, or a small one with a real one's pipeline."""
    if name in REAL:
        return pipeline_of(name)
    library = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=name == "llama3"))
    texts = [*awkward_texts(3000, seed=1), (ROOT / "LICENSE").read_text()]
    options = {"vocab_size": 3000, "special_tokens": ["<unk>", "</s>", "<|endoftext|>"], "show_progress": False}
    if name in SPLITS:
        # Trained with no splits, so that tokens cross every edge and a wrong edge shows in the ids.
        library.pre_tokenizer = as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        library.train_from_iterator(
            texts, tokenizers.trainers.BpeTrainer(initial_alphabet=as_bytes.alphabet(), **options)
        )
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in SPLITS[name]]
        library.pre_tokenizer = pre_tokenizers.Sequence([*splits, as_bytes])
        library.normalizer = normalizers.NFC() if name == "qwen" else None
        return library.to_str()
    library.pre_tokenizer = pre_tokenizers.Metaspace()
    library.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(limit_alphabet=90, **options))
    if name == "sentencepiece":
        library.pre_tokenizer = None
        library.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        library.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    config = json.loads(library.to_str())
    vocabulary = config["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    config["model"] |= {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return json.dumps(config)


@functools.cache
def load(name, parse_special=False, engine="auto"):
    source = name if name in REAL else tokenizers.Tokenizer.from_str(pipeline(name))
    return tl.Tokenizer(source, parse_special=parse_special, engine=engine)


def plain(name, texts):
    """Trained vocabularies can spell their special tokens with merges, which the oracle does not prevent."""
    return texts if name in REAL else [text.replace("<", "<~") for text in texts]


@pytest.fixture(params=ALL, scope="module")
def name(request):
    return request.param


def test_takes_the_fast_engine(name):
    assert load(name).engine == ALL[name], load(name).engine_notes


@functools.cache
def code_point_texts():
    """Ideographs and syllables, which are all alike, get one context each. So do the empty and the private planes.

    Of those planes, only every 16th code point is tried, unless TOKENLOOM_TEST_ALL is set.
    """
    chars = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    is_all = bool(os.environ.get("TOKENLOOM_TEST_ALL"))
    alike = re.compile("[\u3500-\u4d00\u4f00-\u9f00\uad00-\ud700\U00020100-\U0002a600]")
    busy = [char for char in chars if char < "\U00034000" or "\U000e0000" <= char < "\U000e0200"]
    rest = list(filter(alike.match, busy)) + [char for char in chars if char >= "\U00034000"][:: 1 if is_all else 16]
    texts = [f"a{char}'s {char}1{char}\u0334" for char in busy if is_all or not alike.match(char)]
    return texts + ["a".join(rest[start : start + 64]) for start in range(0, len(rest), 64)]


def test_every_code_point(name):
    texts = code_point_texts()
    assert_exact(load(name), pipeline(name), texts)


@pytest.mark.parametrize("parse_special", [False, True])
@pytest.mark.bounds
def test_awkward_texts_in_bulk(name, parse_special):
    texts = awkward_texts(4000)
    assert_exact(load(name, parse_special), pipeline(name), texts if parse_special else plain(name, texts))


@settings(max_examples=60)
@given(texts=st.lists(awkward_text, max_size=4))
@pytest.mark.bounds
def test_small_calls(name, texts):
    assert_exact(load(name), pipeline(name), plain(name, texts))


@pytest.mark.parametrize("engine", ["auto", "tokenizers"])
def test_long_text_is_cut_only_where_the_ids_stay_the_same(name, engine, monkeypatch):
    monkeypatch.setattr("tokenloom.utf8.BLOCK_BYTES", 1 << 12)
    monkeypatch.setattr("tokenloom.tokenizer.tokenizer.BATCH_BYTES", 1 << 11)
    text = " and so ".join(plain(name, awkward_texts(800, seed=2)))
    tokenizer = load(name, False, engine)
    assert len(tokenizer._slicer.slice(tl.Ragged.concat(tl.utf8.blocks_of([text])), 1000)[0]) > 10
    assert_exact(tokenizer, pipeline(name), [text, "", text[:9000]])


def test_real_text(name, shared):
    files = "gsm8k_test.jsonl", "glaive_messages.jsonl", "scitldr_test_head.jsonl"
    texts = [line for file in files for line in (shared / "real" / file).read_text().split("\n")[:200]]
    assert_exact(load(name), pipeline(name), texts + [path.read_text() for path in (ROOT / "src").rglob("c*.py")])


def test_gigatoken_on_gpt2_needs_its_guard():
    tokenizer = load(GPT2, False, "gigatoken")
    assert_exact(tokenizer, pipeline(GPT2), ["x\u088f's", *awkward_texts(2000)])


@pytest.mark.parametrize("name", [GPT2, BERT, T5, SMOL])
@pytest.mark.bounds
def test_a_full_cache_starts_again(name, monkeypatch):
    monkeypatch.setattr("tokenloom.tokenizer.words.engine.SPILL_ITEMS", 600)
    assert_exact(tl.Tokenizer(name), pipeline(name), awkward_texts(1500, seed=3) * 2)


@pytest.mark.parametrize("name", [GPT2, BERT, T5])
@pytest.mark.parametrize("unit", ["a", "ab", "語", " ", "\ufdfa", "-="])
@pytest.mark.bounds
def test_giant_words(name, unit):
    assert_exact(load(name), pipeline(name), ["x", unit * 140_000 + " end", "y"])


@pytest.mark.parametrize("parse_special", [False, True])
def test_added_tokens_of_every_kind(parse_special):
    library = tokenizers.Tokenizer.from_str(pipeline(GPT2))
    library.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in ("  ", "   ", "endof", "[un", "123")])
    library.add_tokens(
        [tokenizers.AddedToken("ing", single_word=True), tokenizers.AddedToken("]|", rstrip=True), "23'"]
    )
    for engine in ("words", "gigatoken"):
        tokenizer = tl.Tokenizer(library, parse_special=parse_special, engine=engine)
        assert_exact(tokenizer, library.to_str(), awkward_texts(3000, seed=4))
