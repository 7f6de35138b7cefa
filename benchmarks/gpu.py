"""`windows` on a GPU against the CPU plus the copy to the GPU. Each result is compared with the CPU's first."""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import CORPORA, heading, row, texts_of, timed

import tokenloom as tl
from tokenloom import gpu, utf8


def inputs(data: Path, megabytes: float) -> dict[str, tuple[list[str], int, int]]:
    """Each case's texts, window length and overlap."""
    cases = {corpus: (texts_of(data, corpus, megabytes), 256, 64) for corpus in CORPORA}
    whole = "\n".join(cases["prose"][0])
    short = [whole[at : at + 10] for at in range(0, len(whole), 10)]
    return cases | {"prose as one text": ([whole], 256, 64), f"prose as {len(short):,} texts": (short, 16, 0)}


def median(work: Callable[[], Any], repeats: int) -> float:
    work()
    return statistics.median(timed(work) for _ in range(repeats))


def rates(tokenizer: tl.Tokenizer, texts: list[str], length: int, overlap: int, repeats: int) -> list[float]:
    """GB/s of text. Every contender returns once its arrays are on the GPU."""
    from numba import cuda

    def cut(given: Any, device: str) -> tl.Windows:
        return tl.windows(given, tokenizer, length, overlap, device=device)

    def cpu_and_copy() -> Any:
        windows = cut(texts, "cpu")
        arrays = cuda.to_device(windows.input_ids), cuda.to_device(windows.attention_mask)
        cuda.synchronize()
        return arrays

    packed = utf8.from_strings(texts)
    resident = tl.Ragged(cuda.to_device(packed.values), cuda.to_device(packed.offsets))
    expected = cut(texts, "cpu")
    for given in (resident, texts):
        ours = cut(given, "cuda").to_host()
        for name in ("input_ids", "attention_mask"):
            if not np.array_equal(getattr(ours, name), getattr(expected, name)):
                raise SystemExit(f"The GPU's {name} differ from the CPU's.")
    contenders = (
        lambda: tokenizer.encode(resident, device="cuda"),
        lambda: cut(resident, "cuda"),
        lambda: cut(texts, "cuda"),
        cpu_and_copy,
    )
    return [len(packed.values) / 1e9 / median(work, repeats) for work in contenders]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that make_corpus.py filled")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased", help="a hub name or a path")
    parser.add_argument("--megabytes", type=float, default=100, help="at most this much of each corpus")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    try:
        gpu.check("cuda")
    except (tl.TokenloomError, ModuleNotFoundError) as error:
        raise SystemExit(str(error)) from None
    from numba import cuda

    tokenizer = tl.Tokenizer(options.tokenizer)
    machine = f"{cuda.get_current_device().name}, {tokenizer.workers} cores: GB/s"
    heading(machine, "Ids, text on GPU", "Windows, text on GPU", "Windows, text on host", "CPU and copy", "Ratio")
    for name, case in inputs(options.data, options.megabytes).items():
        found = rates(tokenizer, *case, options.repeats)
        row(name, *(f"{rate:.3g}" for rate in found), f"{found[2] / found[3]:.1f}×")


if __name__ == "__main__":
    main()
