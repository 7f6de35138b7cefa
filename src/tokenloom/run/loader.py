"""A PyTorch loader whose whole state is a step's number."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from tokenloom.errors import TokenloomError, check_at_least, check_index, import_extra
from tokenloom.run.batch import Batch
from tokenloom.run.run import Run


class _MicroBatches:
    """One rank's micro-batches by number, as a map-style dataset."""

    def __init__(self, run: Run, first_rows: range, size: int, convert: Callable[[Batch], Any]) -> None:
        self._run, self._first_rows, self._size, self._convert = run, first_rows, size, convert

    def __len__(self) -> int:
        return self._run.steps * len(self._first_rows)

    def __getitem__(self, number: int) -> Any:
        index, turn = divmod(number, len(self._first_rows))
        first = self._first_rows[turn]
        return self._convert(self._run.batch(index, slice(first, first + self._size)))


class Loader:
    """Yields this rank's micro-batches, step after step, from where it last stopped.

    A step's rows are dealt as in Megatron: to each rank in turn, a micro-batch at a time. So the global
    batch is the same for any ranks, micro-batches and workers. `rank` and `world_size` default to those of
    `torch.distributed`. `convert` makes what is yielded; `Batch.to_hf` suits a transformers model.
    """

    def __init__(
        self,
        run: Run,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        micro_batch_size: int | None = None,
        workers: int = 0,
        convert: Callable[[Batch], Any] = Batch.to_torch,
        pin_memory: bool = False,
    ) -> None:
        group = import_extra("torch.distributed", "torch")
        if (rank is None) != (world_size is None):
            raise TokenloomError("Give both rank and world_size, or neither.")
        if rank is None or world_size is None:
            distributed = group.is_available() and group.is_initialized()
            rank, world_size = (group.get_rank(), group.get_world_size()) if distributed else (0, 1)
        check_at_least("world_size", world_size, 1)
        check_index("rank", rank, world_size)
        size = max(1, run.batch_size // world_size) if micro_batch_size is None else micro_batch_size
        check_at_least("micro_batch_size", size, 1)
        if run.batch_size % (size * world_size):
            raise TokenloomError(
                f"A batch of {run.batch_size} rows cannot be dealt to {world_size} rank(s) in micro-batches of {size}. "
                "Their product must divide the batch size."
            )
        first_rows = range(rank * size, run.batch_size, size * world_size)
        self.run, self.micro_batches_per_step = run, len(first_rows)
        self._items, self._workers, self._pin_memory = (
            _MicroBatches(run, first_rows, size, convert),
            workers,
            pin_memory,
        )
        self._served = 0

    @property
    def step(self) -> int:
        """How many whole steps have been yielded."""
        return self._served // self.micro_batches_per_step

    def seek(self, step: int) -> None:
        """Go on after `step`, as a checkpoint of that step would."""
        check_index("step", step, self.run.steps + 1)
        self._served = step * self.micro_batches_per_step

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        numbers = range(self._served, len(self))
        in_process = not numbers or not (self._workers or self._pin_memory)
        for item in map(self._items.__getitem__, numbers) if in_process else self.data_loader():
            self._served += 1
            yield item

    def data_loader(self) -> Any:
        """The micro-batches still to come, as a plain `DataLoader`, for a framework that keeps its own count."""
        if self._workers:
            self._items[
                min(self._served, len(self) - 1)
            ]  # so that forked workers inherit the epoch's tables and the kernels
        return import_extra("torch.utils.data", "torch").DataLoader(
            self._items,
            sampler=range(self._served, len(self)),
            num_workers=self._workers,
            collate_fn=itemgetter(0),
            pin_memory=self._pin_memory,
        )

    def state_dict(self) -> dict[str, Any]:
        """A step that was begun and not finished is served again, whole."""
        return {"step": self.step, "run": self.run.fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("run") != self.run.fingerprint:
            raise TokenloomError("This state was saved from another run. Load that run, or call seek(step) on purpose.")
        self.seek(state["step"])
