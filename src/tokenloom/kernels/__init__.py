"""Everything that Numba compiles. Other packages import only `loader`, `tables` and, for a GPU, `gpu`."""
