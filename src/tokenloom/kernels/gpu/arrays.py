"""Sums, copies and checks over flat arrays."""

from tokenloom.kernels.gpu.launch import DeviceKernel
from tokenloom.kernels.language import Array
from tokenloom.kernels.rows import row_at

# One thread sums this many items, so a million take three levels.
GROUP = 128


@DeviceKernel
def clear(item: int, values: Array) -> None:
    values[item] = 0


@DeviceKernel
def take(item: int, source: Array, places: Array, target: Array) -> None:
    target[item] = source[places[item]]


@DeviceKernel
def copy_spans(item: int, source: Array, starts: Array, offsets: Array, target: Array) -> None:
    """A thread for each item of `target`, so that long spans and short ones fill the GPU alike."""
    span = row_at(offsets, item)
    target[item] = source[starts[span] + item - offsets[span]]


@DeviceKernel
def add(item: int, source: Array, plus: int, target: Array) -> None:
    target[item] = source[item] + plus


@DeviceKernel
def sum_groups(group: int, values: Array, sums: Array) -> None:
    total = 0
    for step in range(GROUP):
        total += values[group * GROUP + step]
    sums[group] = total


@DeviceKernel
def spread_sums(group: int, values: Array, sums: Array, base: int) -> None:
    """Replace each value by the sum of those before it. The last value is not read."""
    total = sums[group] if len(sums) else base
    for at in range(group * GROUP, min((group + 1) * GROUP, len(values))):
        value = values[at] if at + 1 < len(values) else 0
        values[at] = total
        total += value


@DeviceKernel
def check_offsets(row: int, given: Array, size: int, offsets: Array, report: Array) -> None:
    """Count the offsets from their first. `report` gets whether any is out of order, then the first and the last."""
    offsets[row] = given[row] - given[0]
    if not 0 <= given[row] <= (given[row + 1] if row + 1 < len(given) else size):
        report[0] = 1
    if not row:
        report[1], report[2] = given[0], given[len(given) - 1]
