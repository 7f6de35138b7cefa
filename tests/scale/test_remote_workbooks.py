from support import lines_of, texts_of
from workbooks import xlsx


def test_workbooks_in_a_store(build, write, store, bucket, tmp_path):
    for name in "ab":
        write(f"data/{name}.xlsx", xlsx([["Title"], ["id", "text"], [1, name]]))
    corpus = build(store.copy(tmp_path / "data", f"{bucket}/in"))
    assert (texts_of(corpus), lines_of(corpus)) == (["a", "b"], [3, 3])
    assert corpus.source(1).path == f"{bucket}/in/b.xlsx"
