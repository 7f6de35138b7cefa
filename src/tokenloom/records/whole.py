"""Read one input from start to end on the calling thread, where a build would cut it into pieces."""

from collections.abc import Iterator

from tokenloom.records.pieces import cut_file
from tokenloom.records.reader import read_piece
from tokenloom.records.records import Block, Context, Records

_UNCUT = 1 << 62


def read_whole(
    context: Context, blocks: Iterator[Block] | None = None, *, skip: bool = False
) -> Iterator[tuple[Records, int]]:
    """The records of each block, by default of the context's file, and its bytes as stored.

    A broken record is an error, unless `skip` leaves it among its block's problems.
    """
    for block in blocks or read_piece(context, cut_file(context.path, context.options, _UNCUT)[0]):
        if (records := block.parse()).problems and not skip:
            raise min(records.problems).error(context.path)
        yield records, block.progress
