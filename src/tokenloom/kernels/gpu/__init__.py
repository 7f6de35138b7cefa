"""The GPU's schedule for the functions that the CPU runs.

A kernel here is a function of one item, such as a tile of text. The items of a launch never read what another
writes, so there is no barrier and no atomic, and any order gives the same result. Launches follow each other
on the default stream.
"""

from tokenloom.errors import import_extra

# Without this package, `numba.cuda` would be Numba's own outdated target.
import_extra("numba_cuda", "cuda")
