"""`DatasetManager`: sets up the handlers."""

import glob
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError, TokenloomError
from tokenloom.interop.tokensmith.dataset import IndexedDataset
from tokenloom.interop.tokensmith.edit import EditHandler
from tokenloom.interop.tokensmith.export import ExportHandler
from tokenloom.interop.tokensmith.ingest import IngestHandler
from tokenloom.interop.tokensmith.samples import InspectHandler, SampleHandler
from tokenloom.interop.tokensmith.search import SearchHandler
from tokenloom.run.run import Run


class DatasetManager:
    """After setup, `run` is the tokenloom run behind the handlers, and `run_file` is where its injections are saved."""

    def __init__(self) -> None:
        self.run_file: Path | None = None
        self.WriteableMMapIndexedDataset: IndexedDataset | None = None
        self.inspect: InspectHandler | None = None
        self.sample: SampleHandler | None = None
        self.edit: EditHandler | None = None
        self.export: ExportHandler | None = None
        self.search: SearchHandler | None = None
        self.ingest = IngestHandler(self)

    @property
    def run(self) -> Run | None:
        return self.WriteableMMapIndexedDataset.run if self.WriteableMMapIndexedDataset else None

    def setup_search(
        self, bin_file_path: str, search_index_save_path: str, vocab: int, verbose: bool = False, reuse: bool = True
    ) -> None:
        """An index is built unless there is one to `reuse`."""
        if self.search is not None:
            raise TokenloomError("Search is already set up. Make a new DatasetManager for another dataset.")
        self.search = SearchHandler(bin_file_path, search_index_save_path, vocab, verbose, reuse)

    def setup_edit_inspect_sample_export(
        self,
        dataset_prefix: str,
        batch_info_save_prefix: str,
        train_iters: int,
        train_batch_size: int,
        train_seq_len: int,
        seed: int,
        splits_string: str = "969,30,1",
        packing_impl: str = "packed",
        allow_chopped: bool = True,
        add_extra_token_to_seq: int = 1,
    ) -> None:
        """The run's own index files are used if they lie at `batch_info_save_prefix` and fit. None are written.

        Injections that an earlier manager saved there are taken up again.
        """
        if self.run is not None:
            raise TokenloomError("This manager is already set up. Make a new DatasetManager for another dataset.")
        options: dict[str, Any] = {"steps": train_iters, "seed": seed, "order": "neox", "split": splits_string}
        options |= {"packing": packing_impl, "allow_chopped": allow_chopped}
        shape = f"{train_iters * train_batch_size}ns_{train_seq_len}sl_{seed}s_{packing_impl}pi{'_ac' * allow_chopped}"
        cached = glob.glob(glob.escape(f"{batch_info_save_prefix}_train_indexmap_{shape}_doc_idx.npy"))
        try:
            run = Run(dataset_prefix, "concat", train_seq_len, train_batch_size, index_files=cached or None, **options)
        except InputError:  # such as files left by a run with another split
            run = Run(dataset_prefix, "concat", train_seq_len, train_batch_size, **options)
        self.run_file = Path(f"{batch_info_save_prefix}_train_indexmap_{shape}_run.json")
        if self.run_file.exists():
            saved = Run.load(self.run_file)
            run = run.patched(saved.patches if saved.settings == run.settings else ())
            if saved.fingerprint != run.fingerprint:
                raise TokenloomError(
                    f"{self.run_file} holds injections into another run. Give another batch_info_save_prefix."
                )
        self.WriteableMMapIndexedDataset = dataset = IndexedDataset(run, bool(add_extra_token_to_seq))
        self.edit, self.export = EditHandler(self, dataset, self.run_file), ExportHandler(self, dataset)
        self.inspect, self.sample = InspectHandler(self), SampleHandler(self)
