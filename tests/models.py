"""The models and handlers that the tests of inference share."""

import functools
import json
import tarfile
import tempfile
from pathlib import Path

from support import BERT

import tokenloom as tl

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

# Short headlines, of the kind that a classifier gets as a CSV with no header.
FIVE = [
    "joe annes rifle accesories discount",
    "cute puppies for sale",
    "Two dudes talk about sports",
    "Smith & Wesson M&P 500 review",
    "Glock vs 1911 handgun",
]
FIVE_LINES = "".join(f'"{text}"\n' for text in FIVE)

# Needs no network, and shows what it was given.
ECHO = """
def model_fn(folder):
    return "model"

def predict_fn(records, model):
    return [{"got": record} for record in records]
"""

_scratch = tempfile.TemporaryDirectory()


@functools.cache
def tiny(kind="bert", head="AutoModelForSequenceClassification", tokenizer=BERT, **config):
    """The folder of a real architecture, small and with random weights."""
    import torch
    import transformers

    torch.manual_seed(0)
    words = transformers.AutoTokenizer.from_pretrained(tokenizer)
    shape = {"vocab_size": len(words), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    shape |= {"intermediate_size": 32, "max_position_embeddings": 32, "initializer_range": 0.3, "num_labels": 3}
    model = getattr(transformers, head).from_config(transformers.AutoConfig.for_model(kind, **shape | config))
    folder = Path(tempfile.mkdtemp(dir=_scratch.name))
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


@functools.cache
def model_of(source, **options):
    return tl.Model(source, **options)


@functools.cache
def pipeline(source):
    import transformers

    return transformers.pipeline("text-classification", model=str(source))


def pack(folder, path, name="."):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        archive.add(folder, name)
    return path


def rows(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def assert_same(results, expected):
    assert [result["label"] for result in results] == [result["label"] for result in expected]
    assert max(abs(ours["score"] - right["score"]) for ours, right in zip(results, expected, strict=True)) < 1e-4
