"""TokenSmith's `ingest`: a build, then one merged pair under GPT-NeoX's name for it."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenloom.corpus.builder import build
from tokenloom.corpus.summary import summarize
from tokenloom.errors import check_choice
from tokenloom.exporting.exporter import export
from tokenloom.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tokenloom.interop.tokensmith.manager import DatasetManager


class IngestHandler:
    """`neox_dir` is not used. `vocab_path` is a tokenizer.json, or anything else that `tl.Tokenizer` takes."""

    def __init__(self, manager: "DatasetManager") -> None:
        self.manager = manager

    def ingest_from_jsonl(
        self,
        input_jsonl_path: str,
        output_prefix: str,
        vocab_path: str,
        neox_dir: str,
        workers: int,
        append_eod: bool,
        dataset_impl: str,
        tokenizer_type: str,
        log_file: str | None = None,
    ) -> dict[str, Any]:
        settings = output_prefix, vocab_path, workers, append_eod, dataset_impl, tokenizer_type, log_file
        return _ingest(input_jsonl_path, "jsonl", "text", *settings)[0]

    def ingest_from_csv(
        self,
        input_csv_path: str,
        text_column: str,
        output_prefix: str,
        vocab_path: str,
        neox_dir: str,
        workers: int,
        append_eod: bool,
        dataset_impl: str,
        tokenizer_type: str,
        log_file: str | None = None,
        chunk_size: int = 10000,
        cleanup_temp: bool = True,
    ) -> dict[str, Any]:
        """The file is read directly, so there is no `temp_jsonl`."""
        settings = output_prefix, vocab_path, workers, append_eod, dataset_impl, tokenizer_type, log_file
        files, rows = _ingest(input_csv_path, "csv", text_column, *settings)
        return files | {
            "source_csv": input_csv_path,
            "text_column": text_column,
            "total_rows": rows,
            "temp_jsonl": None,
        }


def _ingest(
    path: str,
    format: str,
    field: str,
    output_prefix: str,
    vocab_path: str,
    workers: int,
    append_eod: bool,
    dataset_impl: str,
    tokenizer_type: str,
    log_file: str | None,
) -> tuple[dict[str, Any], int]:
    """The files written, and the count of documents. The log accounts for every record."""
    for needed in (path, vocab_path):
        if not Path(needed).exists():
            raise FileNotFoundError(f"There is no file {needed}.")
    check_choice("dataset_impl", dataset_impl, ("mmap",))
    check_choice("tokenizer_type", tokenizer_type, ("HFTokenizer", "HFGPT2Tokenizer"))
    prefix, log = f"{output_prefix}_text_document", log_file or f"{output_prefix}_tokenize.log"
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tokenloom-", dir=Path(prefix).parent) as folder:
        tokenizer = Tokenizer(vocab_path, parse_special=True)
        corpus = build(path, tokenizer, folder, text=field, format=format, no_eos=not append_eod, workers=workers)
        export(corpus, f"{prefix}.bin", overwrite=True, workers=workers)
        ledger = {"dropped_records": [record._asdict() for record in corpus.dropped()]}
        Path(log).write_text(json.dumps(summarize(corpus) | {"path": prefix} | ledger, indent=1))
    return {"bin_file": f"{prefix}.bin", "idx_file": f"{prefix}.idx", "log_file": log}, len(corpus)
