"""What format 1 wrote must open, whole, in every later release. Never regenerate the files in `format-1`."""

from support import ROOT

import tokenloom as tl
from tokenloom.corpus.verify import verify

FOLDER = ROOT / "tests" / "format-1"


def test_corpora():
    text, examples = tl.Corpus(FOLDER / "text"), tl.Corpus(FOLDER / "examples")
    assert verify(text) == verify(examples) == []
    assert [text.text(document) for document in range(3)] == ["a b c d e f g </s>", "h a </s>", "b </s>"]
    assert (text.source(0).fields, text.source(2).line) == ({"id": "x"}, 5)
    assert [(record.line, record.reason) for record in text.dropped()] == [(2, "empty"), (4, "not text")]
    assert examples.loss_mask(0).tolist() == [False, False, True, True]


def test_run():
    targets = [batch.targets.tolist() for batch in tl.Run.load(FOLDER / "run.json")]
    assert targets == [
        [[3, 4, 5, 6, 7, 8], [6, 7, 1, -100, -100, -100]],
        [[2, 1, -100, 1, -100, -100], [1, -100, -100, -100, -100, -100]],
        [[-100, 4, 1, -100, -100, -100], [3, 4, 5, 6, 7, 8]],
    ]
