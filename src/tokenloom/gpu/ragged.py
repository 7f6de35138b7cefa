"""Rows of different lengths on a GPU. All but the public methods work on the current one, inside `gpu.using`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tokenloom.errors import TokenloomError, import_extra
from tokenloom.gpu import is_device_array
from tokenloom.kernels.gpu import arrays, memory
from tokenloom.kernels.gpu.memory import DeviceArray
from tokenloom.ragged import Array, Ragged, offsets_of


class DeviceRagged:
    """A `Ragged` whose arrays are on GPU number `index`. CuPy and torch take them without a copy."""

    __slots__ = ("index", "offsets", "values")

    def __init__(self, values: DeviceArray, offsets: DeviceArray) -> None:
        self.values, self.offsets, self.index = values, offsets, memory.current()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"DeviceRagged({len(self):,} rows, {len(self.values):,} values, {self.values.dtype}, cuda:{self.index})"

    @property
    def lengths(self) -> Array:
        """On the host, where layouts are planned."""
        with memory.using(self.index):
            return np.diff(np.asarray(self.offsets.copy_to_host(), np.int64))

    def to_host(self) -> Ragged:
        with memory.using(self.index):
            return Ragged(self.values.copy_to_host(), self.offsets.copy_to_host())

    def to_list(self) -> list[list[int]]:
        return self.to_host().to_list()

    def to_torch(self) -> tuple[Any, Any]:
        """The values and the offsets, as tensors that share this object's memory."""
        return tensor_of(self.values, self.index), tensor_of(self.offsets, self.index)


def tensor_of(array: DeviceArray, index: int) -> Any:
    torch = import_extra("torch", "torch")
    if not torch.cuda.is_available():
        raise TokenloomError("This build of torch cannot use a GPU. Install one for CUDA, or call to_host() first.")
    # An empty array has no address from which torch could tell its device.
    return torch.as_tensor(array if array.size else np.empty(array.shape, array.dtype), device=f"cuda:{index}")


def upload(blocks: Sequence[Ragged]) -> DeviceRagged:
    """The rows of one or more blocks. Their values go straight to their places, and are not joined on the host."""
    starts = offsets_of(np.array([len(block.values) for block in blocks])).tolist()
    values = _joined([block.values for block in blocks])
    ends = [block.offsets[1:] + start for block, start in zip(blocks, starts, strict=False)]
    return DeviceRagged(values, memory.upload(np.concatenate([np.zeros(1, np.int64), *ends])))


def adopt_texts(texts: Any) -> DeviceRagged:
    """A view of UTF-8 bytes and their offsets in another library's arrays, checked so that no kernel reads astray."""
    values, given = (
        memory.adopt(array) if is_device_array(array) else memory.upload(np.asarray(array))
        for array in (texts.values, texts.offsets)
    )
    for name, array, types in ("values", values, ("uint8", "int8")), ("offsets", given, ("int32", "int64")):
        if array.ndim != 1 or array.dtype not in types or (array.size > 1 and not array.is_c_contiguous()):
            raise TokenloomError(
                f"The texts' {name} are {array.dtype} of shape {tuple(array.shape)}. "
                f"Give one flat, contiguous array of {' or '.join(types)}."
            )
    offsets, report = memory.empty(len(given), np.int64), memory.upload(np.array([not len(given), 0, 0], np.int64))
    arrays.check_offsets(len(given), given, len(values), offsets, report)
    faulty, start, stop = report.copy_to_host().tolist()
    if faulty:
        raise TokenloomError(
            f"The texts' offsets are out of order, or outside their {len(values):,} bytes. "
            "Give where each text starts, and last where the last one ends."
        )
    return DeviceRagged(values[start:stop].view(np.uint8) if start < stop else memory.empty(0, np.uint8), offsets)


def concat(parts: Sequence[DeviceRagged]) -> DeviceRagged:
    """The rows of one or more parts, in order."""
    if len(parts) == 1:
        return parts[0]
    offsets, row, size = memory.empty(sum(map(len, parts)) + 1, np.int64), 0, 0
    for part in parts:
        arrays.add(len(part.offsets), part.offsets, size, offsets[row:])
        row, size = row + len(part), size + len(part.values)
    return DeviceRagged(join([part.values for part in parts]), offsets)


def take(ragged: DeviceRagged, rows: Array) -> DeviceRagged:
    """The rows at these indexes."""
    given = ragged.offsets.copy_to_host()
    starts, offsets = given[rows], offsets_of(given[rows + 1] - given[rows])
    taken = DeviceRagged(memory.empty(int(offsets[-1]), ragged.values.dtype), memory.upload(offsets))
    arrays.copy_spans(len(taken.values), ragged.values, memory.upload(starts), taken.offsets, taken.values)
    return taken


def replace(ragged: DeviceRagged, rows: Array, others: Ragged) -> DeviceRagged:
    """A copy with the rows at these indexes swapped for `others`."""
    order = np.arange(len(ragged))
    order[rows] = len(ragged) + np.arange(len(others))
    return take(concat([ragged, upload([others])]), order)


def merge_rows(ragged: DeviceRagged, firsts: Array) -> DeviceRagged:
    """Join the rows from each of `firsts` up to the next."""
    offsets = memory.empty(len(firsts), np.int64)
    arrays.take(len(firsts), ragged.offsets, memory.upload(firsts), offsets)
    return DeviceRagged(ragged.values, offsets)


def join(parts: Sequence[DeviceArray]) -> DeviceArray:
    return parts[0] if len(parts) == 1 else _joined(parts)


def _joined(parts: Sequence[DeviceArray | Array]) -> DeviceArray:
    whole, at = memory.empty(sum(map(len, parts)), parts[0].dtype), 0
    for part in filter(len, parts):
        whole[at : at + len(part)].copy_to_device(part)
        at += len(part)
    return whole


def running_sums(counts: DeviceArray, base: int = 0) -> int:
    """Turn counts, with one spare item after them, into offsets from `base`. Waits for the last, and returns it."""
    _scan(counts, base)
    return int(counts[len(counts) - 1])


def _scan(counts: DeviceArray, base: int) -> None:
    groups = -(-len(counts) // arrays.GROUP)
    sums = memory.empty(groups if groups > 1 else 0, np.int64)
    if groups > 1:
        arrays.sum_groups(groups - 1, counts, sums)
        _scan(sums, base)
    arrays.spread_sums(groups, counts, sums, base)
