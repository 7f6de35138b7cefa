"""What `tokenloom build` is measured against. Usage: build_peers.py PEER TOKENIZER_JSON OUT INPUT..."""

import struct
import sys
from pathlib import Path


def gigatoken_script(tokenizer: str, out: Path, inputs: list[str]) -> None:
    import awkward as ak
    import gigatoken
    import numpy as np

    source = gigatoken.ParquetFileSource if inputs[0].endswith(".parquet") else gigatoken.JsonlFileSource
    rows = gigatoken.Tokenizer(tokenizer).encode_files(source(inputs))
    lengths = ak.to_numpy(ak.num(rows))
    np.insert(ak.to_numpy(ak.flatten(rows)).astype(np.uint16), np.cumsum(lengths), 50256).tofile(out / "data.bin")
    lengths = lengths + 1
    with (out / "data.idx").open("wb") as index:
        index.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(lengths), len(lengths) + 1))
        for array in (lengths.astype(np.int32), 2 * (np.cumsum(lengths) - lengths), np.arange(len(lengths) + 1)):
            index.write(array.tobytes())


def datatrove(tokenizer: str, out: Path, inputs: list[str]) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader, ParquetReader
    from datatrove.pipeline.tokens.megatron_tokenizer import MegatronDocumentTokenizer

    reader = ParquetReader if inputs[0].endswith(".parquet") else JsonlReader
    steps = [
        reader(str(Path(inputs[0]).parent)),
        MegatronDocumentTokenizer(str(out), tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"),
    ]
    LocalPipelineExecutor(steps, tasks=len(inputs), workers=2, logging_dir=str(out / "logs")).run()


if __name__ == "__main__":
    peer, tokenizer, out, *inputs = sys.argv[1:]
    Path(out).mkdir()
    {"gigatoken": gigatoken_script, "datatrove": datatrove}[peer](tokenizer, Path(out), inputs)
