"""Feed a run to transformers' `Trainer`."""

import copy
import warnings
from typing import Any

from tokenloom.errors import TokenloomError, import_extra
from tokenloom.run.batch import Batch
from tokenloom.run.loader import Loader
from tokenloom.run.run import Run

_transformers = import_extra("transformers", "transformers")
_Trainer: Any = _transformers.Trainer


def _asks_for_epochs(args: Any) -> bool:
    epochs, default = args.num_train_epochs, _transformers.TrainingArguments.num_train_epochs
    if epochs == 1 or epochs is default:
        return False
    if not isinstance(epochs, float) or epochs != default:
        return True
    # Either it was typed, or it is the default in arguments that were saved and loaded.
    warnings.warn(f"num_train_epochs is {epochs} and has no effect: the run alone decides the epochs.", stacklevel=3)
    return False


class RunTrainer(_Trainer):  # type: ignore[misc]
    """A `Trainer` whose `train_dataset` and `eval_dataset` are runs. Its logged step N is the run's step N.

    The run decides the order and the number of steps. The training arguments must give its batch size.
    """

    def __init__(self, model: Any, args: Any, *, train_dataset: Run, **others: Any) -> None:
        rows = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
        if rows != train_dataset.batch_size or args.n_gpu > 1:
            raise TokenloomError(
                f"A step of the run has {train_dataset.batch_size} rows, and the arguments make {rows} "
                "(per_device_train_batch_size "
                "× gradient_accumulation_steps × processes). Make them agree, with one process for each GPU."
            )
        if args.max_steps > train_dataset.steps or (args.max_steps <= 0 and _asks_for_epochs(args)):
            raise TokenloomError(
                f"The run has {train_dataset.steps:,} steps, and it alone decides the epochs. "
                "Plan it with the steps that you want, and leave out max_steps and num_train_epochs."
            )
        args = copy.copy(args)  # or a later, longer run with the same arguments would stop at this one's steps
        args.max_steps = args.max_steps if args.max_steps > 0 else train_dataset.steps
        super().__init__(model=model, args=args, train_dataset=train_dataset, **others)

    def _data_loader(self, run: Run, micro_batch_size: int) -> Any:
        place = {"rank": self.args.process_index, "world_size": self.args.world_size}
        options = {"workers": self.args.dataloader_num_workers, "micro_batch_size": micro_batch_size}
        return Loader(run, **place, **options, convert=Batch.to_hf).data_loader()

    def get_train_dataloader(self) -> Any:
        return self._data_loader(self.train_dataset, self.args.per_device_train_batch_size)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset or self.eval_dataset
        if not isinstance(chosen, Run):
            return super().get_eval_dataloader(eval_dataset)
        return self._data_loader(chosen, chosen.batch_size // self.args.world_size)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        is_run = isinstance(test_dataset, Run)
        return self.get_eval_dataloader(test_dataset) if is_run else super().get_test_dataloader(test_dataset)
