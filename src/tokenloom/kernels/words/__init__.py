"""The word engine: cut text into words, and run the model only on words that the cache lacks.

A model supplies two functions. `find_edges` marks places where a cut cannot change the ids.
`encode_word` gives the ids of one word on its own. It uses nothing but indexing and arithmetic, so
that any Numba target can compile it.
"""
