"""Compare many tokens at once."""

from typing import Any

from llvmlite import ir
from numba import types

from tokenloom.kernels.language import INT, address
from tokenloom.kernels.vectors import _operation, _repeat


@_operation(types.int64)
def equal_items(builder: Any, kinds: Any, buffer: Any, index: Any, value: Any) -> Any:
    """A bit for each of the 64 items from `index` on that is `value`. They must all lie in the buffer."""
    vector = ir.VectorType(ir.IntType(8 * kinds[0].item_bytes), 64)
    pointer = address(builder, kinds[0], buffer, index, INT(64 * kinds[0].item_bytes))
    items = builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)
    return builder.bitcast(builder.icmp_unsigned("==", items, _repeat(builder, value, vector)), INT)
