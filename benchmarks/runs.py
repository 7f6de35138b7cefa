"""Loading, packing, opening a huge run, and the Cerebras generator, against their peers at length 2048."""

import importlib.util
import shutil
import struct
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

from measure import CORPORA, GPT2, arguments, call, heading, in_turn, row, run, texts_of, timed

LENGTH, BATCH, SAMPLES, EXAMPLES, DOCUMENTS = 2048, 32, 64_000, 200_000, 100_000_000


def megatron_builder(prefix: str, samples: int | None) -> Any:
    """Imports megatron-core's dataset code alone, since the package's own start needs a GPU stack."""
    warnings.simplefilter("ignore")
    sys.modules["megatron.core"] = importlib.util.module_from_spec(importlib.util.find_spec("megatron.core"))
    importlib.import_module("megatron.core.parallel_state")
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    def build() -> Any:
        with tempfile.TemporaryDirectory() as cache:
            config = GPTDatasetConfig(
                random_seed=1234,
                sequence_length=LENGTH,
                blend=([prefix], None),
                split="100,0,0",
                path_to_cache=cache,
                tokenizer=type("Tokenizer", (), {"vocab_size": 50257, "eod": 50256, "unique_identifiers": {}})(),
                **dict.fromkeys(
                    ("reset_position_ids", "reset_attention_mask", "eod_mask_loss", "create_attention_mask"), False
                ),
            )
            dataset = BlendedMegatronDatasetBuilder(GPTDataset, [samples, 0, 0], lambda: True, config).build()[0]
            dataset[len(dataset) - 1]
            return dataset

    return build


def load(library: str, prefix: str) -> float:
    if library == "megatron-core":
        dataset = megatron_builder(prefix, SAMPLES)()
        return timed(lambda: sum(len(dataset[index]) for index in range(SAMPLES)))
    import tokenloom as tl

    loader = tl.Loader(tl.Run(prefix, "concat", LENGTH, BATCH, steps=SAMPLES // BATCH + 1))
    next(iter(loader))
    return timed(lambda: sum(map(len, loader)))


def pack(library: str, prefix: str) -> float:
    """Prints how full the rows are. Both sides end with every row's tokens in memory."""
    import numpy as np

    import tokenloom as tl

    corpus = tl.Corpus(prefix)
    if library == "trl":
        import datasets
        import pyarrow as pa
        from trl import pack_dataset

        datasets.disable_progress_bars()
        tokens = pa.array(np.fromfile(f"{prefix}.bin", np.uint16).astype(np.int32))
        dataset = datasets.Dataset(
            pa.table({"input_ids": pa.ListArray.from_arrays(np.append(0, corpus.lengths.cumsum()), tokens)})
        )
        rows = []
        seconds = timed(lambda: rows.append(len(pack_dataset(dataset, LENGTH, "bfd"))))
    else:
        tl.Run(corpus, "pack", LENGTH, 256).batch(0).input_ids.sum()
        rows = []

        def work() -> None:
            packed = tl.Run(corpus, "pack", LENGTH, 64, order="sequential")
            rows.append(packed.samples)
            for batch in packed if library == "tokenloom" else ():
                assert len(batch.input_ids)

        seconds = timed(work)
    print(f"{corpus.token_count / (rows[0] * LENGTH):.3%}")
    return seconds


def open_huge(library: str, prefix: str) -> float:
    if library == "megatron-core":
        return timed(megatron_builder(prefix, None))
    import tokenloom as tl

    def work() -> Any:
        huge = tl.Run(prefix, "concat", LENGTH, BATCH)
        return huge.batch(huge.steps - 1).input_ids

    return timed(work)


def cerebras(library: str, data: str, corpus: str) -> float:
    from transformers import AutoTokenizer

    from tokenloom.interop.cerebras import LMDataTokenGenerator

    tokenizer, texts = AutoTokenizer.from_pretrained(GPT2, model_max_length=1 << 30), texts_of(data, corpus, 10)
    generator = LMDataTokenGenerator({"dataset": {}, "processing": {"max_seq_length": LENGTH}}, tokenizer, 50256, 50256)
    encode = generator.encode if library == "tokenloom" else tokenizer.encode
    for warm_up in ("a", "a " * 100_000):
        encode(warm_up)
    return timed(lambda: sum(len(encode(text)) for text in texts))


def write_synthetic(prefix: str, count: int) -> float:
    """Lengths like those of short examples: log-normal, with a median of 150. The token file is sparse."""
    import numpy as np

    lengths = np.random.default_rng(0).lognormal(5, 0.35, count).astype(np.int32).clip(1, LENGTH)
    ends = np.cumsum(lengths, dtype=np.int64)
    with Path(f"{prefix}.idx").open("wb") as index, Path(f"{prefix}.bin").open("wb") as tokens:
        index.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, count, count + 1))
        for array in (lengths, 2 * (ends - lengths), np.arange(count + 1)):
            array.tofile(index)
        tokens.truncate(2 * int(ends[-1]))
    return 0


def main() -> None:
    options = arguments(__doc__, ["load", "pack", "open", "cerebras"])
    data = options.data.resolve()
    (work := data / "runs").mkdir(exist_ok=True)

    def compare(function: Any, libraries: tuple[str, ...], *values: object) -> Any:
        call(function, libraries[0], *values)  # compiles on first use, and fills the page cache
        return in_turn({name: partial(call, function, name, *values) for name in libraries}, options.repeats).values()

    heading("Work", "Peer", "tokenloom", "Ratio")
    if "load" in options.only:
        run(
            "-m", "tokenloom", "build", *(data / f"{name}.jsonl" for name in CORPORA), "-t", GPT2, "-o", work / "corpus"
        )
        ours, theirs = compare(load, ("tokenloom", "megatron-core"), work / "corpus" / "shard-00000")
        row(
            "samples a second",
            f"megatron-core {SAMPLES / theirs.seconds:,.0f}",
            f"{SAMPLES / ours.seconds:,.0f}",
            f"{theirs.seconds / ours.seconds:.1f}×",
        )
    if "pack" in options.only:
        call(write_synthetic, work / "examples", EXAMPLES)
        gathered, planned, theirs = compare(pack, ("tokenloom", "plan only", "trl"), work / "examples")
        for what, ours in (("packed", planned), ("packed and gathered", gathered)):
            rates = (f"{EXAMPLES / side.seconds:,.0f}, {side.output.split()[0]} full" for side in (theirs, ours))
            row(f"examples {what} a second", f"TRL {next(rates)}", next(rates), f"{theirs.seconds / ours.seconds:.0f}×")
    if "open" in options.only:
        call(write_synthetic, work / "huge", DOCUMENTS)
        ours, theirs = compare(open_huge, ("tokenloom", "megatron-core"), work / "huge")
        costs = (f"{side.seconds:.1f} s, {side.megabytes:,.0f} MB" for side in (theirs, ours))
        row(
            "100 million documents to the last step",
            f"megatron-core {next(costs)}",
            next(costs),
            f"{theirs.seconds / ours.seconds:.1f}×",
        )
    for corpus in CORPORA if "cerebras" in options.only else ():
        ours, theirs = compare(cerebras, ("tokenloom", "transformers"), data, corpus)
        row(
            f"LMDataTokenGenerator.encode, 10 MB of {corpus}",
            f"transformers {theirs.seconds:.2f} s",
            f"{ours.seconds:.2f} s",
            f"{theirs.seconds / ours.seconds:.1f}×",
        )
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
