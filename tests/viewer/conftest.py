import random
from types import SimpleNamespace

import pytest
from support import jsonl

import tokenloom as tl

WORDS = ["the", "loom", "weaves", "a", "fine", "cloth", "from", "warp", "and", "weft", "her", "shuttle", "runs", "it"]
AWKWARD = {
    "markup": "<script>window.ran = 1</script><img src=x onerror='window.ran = 2'> &amp; <b>bold</b>",
    "arabic": "النول ينسج القماش من الخيوط",
    "cjk": "织布机把线织成布。🧵👩‍👩‍👧 한글",
    "controls": "safe\u202egnp.exe\x00\x1b[31m\nnext line",
    "formula": '=HYPERLINK("x") needle, "quoted"\nand on',
}


@pytest.fixture(scope="session")
def data(gpt2, tmp_path_factory):
    """Small corpora of each kind. In `odd`, document 40 repeats itself, and 41 has rare tokens."""
    folder, draw = tmp_path_factory.mktemp("viewer"), random.Random(0)

    def build(name, content, file="records.jsonl", **options):
        (folder / file).write_text(content)
        return tl.build(folder / file, tokenizer=gpt2, out=folder / name, **options)

    def sentence(least, most):
        return " ".join(draw.choices(WORDS, k=draw.randrange(least, most)))

    plain = jsonl([sentence(3, 50) for _ in range(60)]) + '{"text": ""}\n{"text": 5}\n'
    odd = [sentence(20, 25) for _ in range(64)]
    odd[40:42] = " buy it now" * 9, "Zqx Kjv Ωμέγα þorn ~^| Yggdrasil"
    examples = [{"q": sentence(2, 9) + "?", "a": " " + sentence(2, 9)} for _ in range(20)] + [
        {"q": "Say", "a": " a" * 99}
    ]
    return SimpleNamespace(
        folder=folder,
        texts=AWKWARD,
        plain=build("plain", plain, "plain.jsonl", on_error="skip"),
        odd=build("odd", jsonl(odd), "odd.jsonl"),
        awkward=build(
            "awkward", jsonl({"text": text, "id": text} for text in AWKWARD.values()), "<img src=x>.jsonl", keep="id"
        ),
        examples=build("examples", jsonl(examples), "examples.jsonl", prompt="q", completion="a"),
    )
