"""The Python side of the word engine: each model's tables, and the memory that its kernel works in."""
