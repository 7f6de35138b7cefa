import contextlib

import pytest
from support import write_pair

import tokenloom as tl


@pytest.mark.bounds
@pytest.mark.filterwarnings("ignore:.*document table")
@pytest.mark.parametrize("indexed", [False, True])
def test_a_search_of_a_mutated_index_gives_an_error_or_the_right_hits(tmp_path, indexed):
    def answers(prefix):
        if indexed:
            tl.build_index(prefix, workers=1)
        hits = [tl.find(prefix, query, workers=1) for query in ([1], [1, 2], [2, 1, 2])]
        return [(found.document.tolist(), found.start.tolist()) for found in hits], tl.count(prefix, [1, 2], workers=1)

    def fresh(name):
        return write_pair(tmp_path / name, [3, 0, 4, 2], tokens=[1, 2, 1, 2, 1, 2, 1, 2, 1])

    expected, sound, wrong = answers(fresh("sound")), (tmp_path / "sound.idx").read_bytes(), []
    for at in range(17, 34 + 12 * 4):
        for bit in (2, 128):
            prefix = fresh(f"{at}-{bit}")
            prefix.with_suffix(".idx").write_bytes(sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :])
            with contextlib.suppress(tl.TokenloomError):
                wrong += [(at, bit)] * (answers(prefix) != expected)
    assert wrong == []
