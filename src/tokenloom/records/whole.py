"""Read one input from start to end on the calling thread, where a build would cut it into pieces."""

from collections.abc import Iterator

from tokenloom.records.inputs import format_of, is_pipe
from tokenloom.records.pieces import Piece
from tokenloom.records.reader import read_piece
from tokenloom.records.records import Block, Context, Records
from tokenloom.storage import stamp


def read_whole(
    context: Context, blocks: Iterator[Block] | None = None, *, skip: bool = False
) -> Iterator[tuple[Records, int]]:
    """The records of each block, by default of the context's file or pipe, and its bytes as stored.

    A broken record is an error, unless `skip` leaves it among its block's problems.
    """
    path = context.path
    if blocks is None:
        size = None if is_pipe(path) else stamp(path).size
        blocks = read_piece(context, Piece(path, context.options.format or format_of(path), 0, size))
    for block in blocks:
        if (records := block.parse()).problems and not skip:
            raise min(records.problems).error(path)
        yield records, block.progress
