"""`Tokenizer.encode` and `windows` on lists of strings, each contender with cold caches on all cores."""

from collections.abc import Callable
from functools import partial
from typing import Any

from measure import CORPORA, SMOL, arguments, call, heading, in_turn, row, texts_of, timed, tokenizer_file

BERT = "google-bert/bert-base-uncased"
CASES = {
    "wordpiece": [(BERT, ("nanotoken", "tokie"))],
    "unigram": [
        ("google-t5/t5-small", ("tokie", "tokenizers")),
        ("FacebookAI/xlm-roberta-base", ("tokie", "tokenizers")),
    ],
    "smol": [(SMOL, ("tokie", "tokenizers"))],
    "windows": [(BERT, ("transformers",))],
}
SLOW = {"tokenizers": 8, "transformers": 5}  # the megabytes that these are timed on


def load(library: str, name: str, windows: bool) -> Callable[[list[str]], Any]:
    path = tokenizer_file(name)
    if library == "tokenloom":
        import tokenloom as tl

        tokenizer = tl.Tokenizer(name)
        return partial(tl.windows, tokenizer=tokenizer, length=256, overlap=64) if windows else tokenizer.encode
    if library == "transformers":
        from transformers import AutoTokenizer

        options = {
            "padding": "max_length",
            "truncation": True,
            "return_overflowing_tokens": True,
            "return_tensors": "np",
        }
        return partial(
            AutoTokenizer.from_pretrained(name), max_length=256, stride=64, return_token_type_ids=False, **options
        )
    peer = __import__(library).Tokenizer
    if library == "nanotoken":
        return peer(path).encode_batch
    if library == "tokie":
        return partial(peer.from_json(path).encode_batch_flat, add_special_tokens=False)
    return partial(peer.from_file(path).encode_batch_fast, add_special_tokens=False)


def seconds_per_megabyte(library: str, name: str, windows: bool, data: str, corpus: str, per_call: int) -> float:
    encode = load(library, name, windows)
    for size in (1, 2000):  # loads whatever is loaded lazily
        encode(["warm up"] * size)
    if per_call:
        lines = (line[:120] for text in texts_of(data, corpus, 4) for line in text.split("\n"))
        texts = [line for line in lines if len(line) >= 20][: 4000 if library in SLOW else 32_000]
        calls = [texts[start : start + per_call] for start in range(0, len(texts), per_call)]
    else:
        calls = [texts := texts_of(data, corpus, SLOW.get(library, 1000))]

    def work() -> Any:
        for batch in calls:
            result = encode(batch)
        return result

    return timed(work) / (sum(len(text.encode()) for text in texts) / 1e6)


def main() -> None:
    options = arguments(__doc__, list(CASES))
    for case in options.only:
        for name, peers in CASES[case]:
            heading(f"{name}, {case}: MB/s", "tokenloom", *peers)
            for per_call in (0, 32, 1):
                for corpus in CORPORA:
                    common = name, case == "windows", options.data.resolve(), corpus, per_call
                    contenders = {
                        library: partial(call, seconds_per_megabyte, library, *common)
                        for library in ("tokenloom", *peers)
                    }
                    ours, *others = (1 / timing.seconds for timing in in_turn(contenders, options.repeats).values())
                    cells = (f"{rate:.3g} ({ours / rate:.1f}×)" for rate in others)
                    row(f"{corpus}, " + (f"{per_call} a call" if per_call else "bulk"), f"{ours:.3g}", *cells)


if __name__ == "__main__":
    main()
