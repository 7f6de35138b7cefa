"""The worked examples are those of cuDF's and Morpheus' own tests."""

import numpy as np
import pyarrow as pa
import pytest

import tokenloom as tl
from tokenloom.interop.morpheus import PreprocessNLPStage

X, Y = "This is a test.", "This is a test. This is a tést."
TEST = [2023, 2003, 1037, 3231, 1012]


@pytest.fixture
def stage(shared):
    def make(length, stride=-1, truncate=False, specials=False, casing="uncased", lower=True):
        return PreprocessNLPStage(
            shared / "cudf" / f"bert-base-{casing}-hash.txt", length, truncate, lower, specials, stride
        )

    return make


def rows(tensors):
    """Each row's ids under its mask, and its `seq_ids`."""
    assert {tensor.dtype for tensor in tensors.values()} == {np.dtype(np.int32)}
    assert not tensors["input_ids"][tensors["input_mask"] == 0].any()
    ids = [row[mask == 1].tolist() for row, mask in zip(tensors["input_ids"], tensors["input_mask"], strict=True)]
    return ids, tensors["seq_ids"].tolist()


@pytest.mark.parametrize(
    ("texts", "options", "ids", "seq_ids"),
    [
        (["This is a test. A test this is."], (16, 16), [[*TEST, 1037, 3231, 2023, 2003, 1012]], [[0, 0, 9]]),
        ([X, "", Y], (8, 6), [TEST, [], TEST + TEST[:3], TEST[1:]], [[0, 0, 4], [1, 0, 0], [2, 0, 6], [2, 1, 3]]),
        ([X, Y], (8, 6, True), [TEST, TEST + TEST[:3]], [[0, 0, 4], [1, 0, 7]]),
        ([X], (5, 5), [TEST], [[0, 0, 4]]),
        (["  ", "\n\r", "\t", None], (16, 16, True), [[]] * 4, [[record, 0, 0] for record in range(4)]),
        ([], (4,), [], []),
        (
            ["Afghanistan", "Albania", "Algeria", "Andorra", "Angola"],
            (1, 1, False, False, "cased", False),
            [[6469], [10278], [11347], [1262], [27583], [13833]],
            [[record, 0, 0] for record in (0, 1, 2, 3, 3, 4)],
        ),
        (
            ["This is the", "best book"],
            (8, -1, True, True, "cased"),
            [[101, 1142, 1110, 1103, 102], [101, 1436, 1520, 102]],
            [[0, 1, 3], [1, 1, 2]],
        ),
        # Upstream gives a wrong stop for a last window that is exactly full, and shares a token on an odd overlap.
        (["a b c d e f"], (3, 3), [[1037, 1038, 1039], [1040, 1041, 1042]], [[0, 0, 2], [0, 0, 2]]),
        (["a " * 9], (8, 5), [[1037] * 8, [1037] * 4], [[0, 0, 6], [0, 2, 3]]),
        (
            ["a b c", ""],
            (4, 4, False, True),
            [[101, 1037, 1038, 102], [101, 1039, 102], [101, 102]],
            [[0, 1, 2], [0, 1, 1], [1, 1, 1]],
        ),
    ],
)
def test_worked_examples(stage, texts, options, ids, seq_ids):
    assert rows(stage(*options)({"data": texts})) == (ids, seq_ids)


def test_typed_special_tokens(write, tmp_path):
    vocabulary = write(
        "vocab.txt", "[PAD] [UNK] [CLS] [SEP] [MASK] [BOS] [EOS] this is a test tést .".replace(" ", "\n")
    )
    tl.write_hash_file(vocabulary, tmp_path / "hash.txt")
    texts = ["[BOS]This is a tést.[EOS]", "[CLS]A test[SEP]this is.", "[PAD] [A][MASK]", "test this [CL", "S] is a ."]
    ids, seq_ids = rows(PreprocessNLPStage(tmp_path / "hash.txt", 8, True, True, False, 6)({"data": texts}))
    assert ids == [[5, 7, 8, 9, 10, 12, 6], [2, 9, 10, 3, 7, 8, 12], [0, 1, 9, 1, 4], [10, 7, 1, 1], [1, 1, 8, 9, 12]]
    assert [stop for _, _, stop in seq_ids] == [6, 6, 4, 3, 4]


def test_an_empty_bin_and_an_empty_slot(write):
    text = (
        "26899/27424/2/6321733446031528966 0/0 0/9/6206321707968233475/3014663/6205475701751152646/451412623364/"
        "5214737420442796033/6173800107753209856/0/6356997/6064762127302393858/0/1/2/"
    )
    stage = PreprocessNLPStage(write("hash.txt", text.replace("/", "\n")), 8, False, True, False, 8)
    assert rows(stage({"data": [".zzzz"]})) == ([[7, 0]], [[0, 0, 1]])


@pytest.mark.parametrize(("length", "step"), [(512, 384), (10, 7), (7, 4), (3, 1), (1, 1)])
def test_the_automatic_stride(stage, length, step):
    tensors = stage(length)({"data": ["a " * (length + 3 * step)]})
    assert tensors["input_mask"].sum(axis=1).tolist() == [length] * 4


def test_tables_and_messages(stage):
    import pandas as pd
    import polars as pl

    class Meta:
        df = pd.DataFrame({"data": [X]}, index=[7])

    class Message:
        def payload(self):
            return Meta()

        def tensors(self, memory):
            self.memory = memory

    message, preprocess = Message(), stage(8)
    assert preprocess(message) is message
    assert message.memory.count == 1
    tables = Meta.df, pl.DataFrame({"data": [X]}), pa.table({"data": [X]})
    for tensors in (message.memory.get_tensors(), *map(preprocess, tables)):
        assert rows(tensors) == ([TEST], [[0, 0, 4]])


def test_bad_arguments(stage):
    with pytest.raises(ValueError, match="would skip tokens"):
        stage(8, 9)
    with pytest.raises(ValueError, match=r"the columns are: \['text'\]"):
        stage(8)({"text": [X]})
