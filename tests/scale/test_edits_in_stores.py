"""What an edit wrote on a disk reads the same once it is copied to a store."""

from support import write_pair

import tokenloom as tl
from tokenloom.corpus.verify import verify


def test_a_patched_run_over_an_edited_corpus_and_pair(store, bucket, copies, build, tmp_path):
    work = tmp_path / "work"
    ours = tl.edit(build(["one two", "three four", "five"]), work / "ours", drop=0, redact="find:four").result
    theirs = tl.edit(write_pair(tmp_path / "pair", [2, 3, 4]), work / "theirs", drop=1).result
    run = tl.Run([ours, theirs], "concat", 4, 2, steps=3).inject([7, 8], sample=1)
    run.save(work / "run.json")
    far = tl.Run.load(store.copy(work, f"{bucket}/edited") + "/run.json")
    assert [verify(corpus) for corpus in far.corpora] == [[], []]
    assert [list(corpus.dropped()) for corpus in far.corpora] == [list(ours.dropped()), list(theirs.dropped())]
    for source, name in ((run, "near.jsonl"), (far, "far.jsonl")):
        tl.export(source, tmp_path / name, content="both")
    assert (tmp_path / "far.jsonl").read_text() == (tmp_path / "near.jsonl").read_text()
    store.put(f"{bucket}/edited/theirs.bin", bytes(12))
    assert verify(tl.Corpus(f"{bucket}/edited/theirs")) == [
        f"{bucket}/edited/theirs.bin: its hash differs from theirs.edits.json"
    ]
