"""What several test files share."""

import functools
import importlib.util
import json
import os
import random
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import strategies as st

import tokenloom as tl

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("TOKENLOOM_TEST_DATA", ROOT.parent / "shared" / "data"))

GPT2, EOS = "openai-community/gpt2", 50256
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PYTHIA = "EleutherAI/pythia-70m"
ROBERTA = "FacebookAI/roberta-base"

# Pieces that sit on the edges of normalizers and split patterns.
FRAGMENTS = [
    *"aZz09 \t\n\r\x00\x0b\x0c\x1c\x7f.,!-_#<>/[]|",
    *["  ", "    ", "\r\n", "\n\n", "'s", "'t", "'re", "'ll", "'VE", "'", "the", " the", "Hello", "ing", "##", "123"],
    *"\x85\xa0\xad\u1680\u2003\u2028\u202f\u3000\ufeff\ufffd\u200b\u200c\u200d\ue000▁",
    *"\u0301\u0323\u0334\u0340\u0345\u3099\ufe0f\u094d\u093f\u0600\u0e33\U0001d165\u302e\u07fd\u088f",
    *"éÅİΣςßﬁª²½™…≠Ａｶ中文語か한\u1100\u1161йक़क٣🙂\U0001f3fd\U0001f1e9\ufdfa",
    *["<|endoftext|>", "</s>", "<unk>", "<mask>", "[SEP]", "[UNK]", "<|im_end|>", "[unused1]", "|||IP_ADDRESS|||"],
    "a" * 17,
    "supercalifragilistic" * 6,
]
awkward_text = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8"), max_size=40).map("".join)


def awkward_texts(count, seed=0, longest=60):
    draw = random.Random(seed)
    return ["".join(draw.choices(FRAGMENTS, k=draw.randrange(longest))) for _ in range(count)]


@functools.cache
def tokenizer_of(name, **options):
    return tl.Tokenizer(name, **options)


@functools.cache
def pipeline_of(name):
    return Path(hf_hub_download(name, "tokenizer.json")).read_text()


@functools.cache
def oracle_of(pipeline, parse_special=False):
    """`tokenizers` itself, set up here and not by the code under test."""
    library = tokenizers.Tokenizer.from_str(pipeline)
    config = json.loads(library.to_str())
    if isinstance(config["model"]["vocab"], list) and not parse_special:
        specials = {token["content"] for token in config["added_tokens"] if token["special"]}
        pieces = [
            ("no match " + piece if piece in specials else piece, score) for piece, score in config["model"]["vocab"]
        ]
        library.model = tokenizers.models.Unigram(pieces, config["model"]["unk_id"])
    library.no_truncation()
    library.no_padding()
    library.encode_special_tokens = not parse_special
    return library


def assert_exact(tokenizer, pipeline, texts):
    encodings = oracle_of(pipeline, tokenizer.parse_special).encode_batch_fast(texts, add_special_tokens=False)
    for text, ours, encoding in zip(texts, tokenizer.encode(texts).to_list(), encodings, strict=True):
        assert ours == encoding.ids, ascii(text[:300])


def texts_of(corpus):
    """A GPT-2 corpus's documents, without their end tokens."""
    return [corpus.tokenizer.decode(ids[:-1]) for ids in corpus]


def lines_of(corpus):
    return [corpus.source(document).line for document in range(len(corpus))]


def jsonl(records):
    return "".join(json.dumps({"text": record} if isinstance(record, str) else record) + "\n" for record in records)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def cli(*arguments, **options):
    command = [sys.executable, "-m", "tokenloom", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def python(code, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")} | options.pop("env", {})
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, env=environment, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_pair(prefix, lengths, first=1, dtype="<u2", code=8, table=None, tokens=None):
    """A Megatron pair whose tokens count up from `first`, written from the format's description."""
    lengths = np.array(lengths, "<i4")
    table = np.array(range(len(lengths) + 1) if table is None else table, "<i8")
    pointers = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(lengths), len(table))
    Path(f"{prefix}.idx").write_bytes(header + lengths.tobytes() + pointers.tobytes() + table.tobytes())
    np.asarray(np.arange(first, first + lengths.sum()) if tokens is None else tokens).astype(dtype).tofile(
        f"{prefix}.bin"
    )
    return prefix


def import_megatron(module):
    """Import one of megatron-core's dataset modules. The package's own start needs a GPU stack."""
    if "megatron.core" not in sys.modules:
        if not importlib.util.find_spec("megatron"):
            pytest.skip("megatron-core is not installed; `make test` installs it")
        sys.modules["megatron.core"] = importlib.util.module_from_spec(importlib.util.find_spec("megatron.core"))
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module("megatron.core.parallel_state")
        return importlib.import_module(f"megatron.core.datasets.{module}")


def cases(name, key="cases"):
    """Parametrize a test over the recorded outputs of an upstream system."""
    recorded = json.loads((ROOT / "tests" / "cases" / f"{name}_cases.json").read_text())[key]
    return pytest.mark.parametrize("case", recorded, ids=[case["name"] for case in recorded])


def tiny_model(kind, vocab_size, positions=512):
    """A real architecture, small and with random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    shape = {"vocab_size": vocab_size, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, max_position_embeddings=positions, initializer_range=0.2, **shape)
    return transformers.AutoModelForCausalLM.from_config(config).eval()
