"""Records a second against transformers' pipeline at its best batch size, with the same model in float32."""

import csv
import json
import random
import tempfile
from functools import partial
from pathlib import Path

from measure import arguments, call, heading, in_turn, row, run, texts_of, timed

MODELS = {
    "classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "embeddings": "sentence-transformers/all-MiniLM-L6-v2",
}
BATCH_SIZES = (1, 2, 4, 8, 16, 32)
PIPELINE = """
import json, sys, transformers
transformers.logging.disable_progress_bar()
texts = [json.loads(line)["text"] for line in open(sys.argv[2])]
transformers.pipeline("text-classification", model=sys.argv[1])(texts)
"""


def mixed_texts(data: Path, count: int) -> list[str]:
    """From a few words to a few hundred, evenly on a log scale."""
    draw, words = random.Random(0), " ".join(texts_of(data, "prose", 5)).split()
    starts = (draw.randrange(len(words) - 300) for _ in range(count))
    return [" ".join(words[start : start + int(4 * 64 ** draw.random())]) for start in starts]


def load(path: str, every: int = 1) -> list[str]:
    return [json.loads(line)["text"] for line in Path(path).read_text().splitlines()][::every]


def _pipeline(kind: str):
    import transformers

    transformers.logging.disable_progress_bar()
    if kind == "classifier":
        return partial(transformers.pipeline("text-classification", model=MODELS[kind]), truncation=True)
    # Tensors spare it making lists of every token's state. The pooling, which it leaves to its caller, is not timed.
    pipeline = transformers.pipeline("feature-extraction", model=MODELS[kind])
    return partial(pipeline, return_tensors=True, tokenize_kwargs={"truncation": True, "max_length": 256})


def best_batch_size(kind: str, path: str) -> int:
    pipeline, texts = _pipeline(kind), load(path, 4)
    pipeline(texts[:8])
    return min(BATCH_SIZES, key=lambda size: timed(lambda: pipeline(texts, batch_size=size)))


def theirs(kind: str, path: str, batch_size: int) -> float:
    pipeline, texts = _pipeline(kind), load(path)
    pipeline(texts[:8])
    return timed(lambda: pipeline(texts, batch_size=batch_size))


def ours(kind: str, path: str, engine: str) -> float:
    import tokenloom as tl

    model, texts = tl.Model(MODELS[kind], engine=engine, truncate=True), load(path)
    model.predict(texts[:8])
    return timed(lambda: model.predict(texts))


def main() -> None:
    options = arguments(__doc__, [*MODELS, "start"], banking="Banking77's test.csv")
    sets = {"Mixed lengths": mixed_texts(options.data, 100)}
    if options.banking:
        with options.banking.open() as file:
            sets["Banking77"] = [record["text"] for record in csv.DictReader(file)][::5]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.jsonl")
        heading("Model", "Texts", "Pipeline's best batch", "Pipeline", "tokenloom", "Ratio", "With --engine torch")
        for kind in (kind for kind in MODELS if kind in options.only):
            for name, texts in sets.items():
                path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
                size = int(call(best_batch_size, kind, path).seconds)
                contenders = {engine: partial(call, ours, kind, path, engine) for engine in ("auto", "torch")}
                times = in_turn(contenders | {"peer": partial(call, theirs, kind, path, size)}, options.repeats)
                peer, auto, torch = (len(texts) / times[key].seconds for key in ("peer", "auto", "torch"))
                row(kind, name, size, f"{peer:.1f}/s", f"{auto:.1f}/s", f"{auto / peer:.2f}×", f"{torch / peer:.2f}×")
        if "start" in options.only:
            path.write_text('{"text": "cute puppies for sale"}\n' * 5)
            command = "-m", "tokenloom", "transform", path, "--model", MODELS["classifier"], "-o"
            contenders = {
                "pipeline": partial(run, "-c", PIPELINE, MODELS["classifier"], path),
                "tokenloom transform": lambda: run(*command, tempfile.mkdtemp(dir=folder)),
            }
            heading("Five records, as a process", "Time", "Peak memory")
            for name, timing in in_turn(contenders, options.repeats).items():
                row(name, f"{timing.seconds:.1f} s", f"{timing.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
