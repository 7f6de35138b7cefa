"""Everything that Numba compiles. Other packages import only `loader` and `tables`."""
