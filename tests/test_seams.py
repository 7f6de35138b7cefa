"""Where one command meets what another has left."""

from support import texts_of

import tokenloom as tl
from tokenloom.search.index import build_index


def test_an_index_within_the_input_is_not_input(write, gpt2):
    data = write("data/a.txt", "one").parent
    write("data/index/shard-00000.receipt", "not a corpus's")
    build_index(tl.build(data, gpt2, data / "corpus", per_file=True))
    for overwrite in (False, True):
        corpus = tl.build(data, gpt2, data / "corpus", per_file=True, overwrite=overwrite)
        assert texts_of(corpus) == ["one", "not a corpus's"]
