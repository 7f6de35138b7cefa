"""Opening, describing and verifying corpora, ours and foreign."""

import pickle
import random
import shutil

import numpy as np
import pytest
from support import GPT2, awkward_texts, import_megatron, tokenizer_of, write_pair

import tokenloom as tl
from tokenloom.corpus.summary import summarize
from tokenloom.corpus.verify import verify


@pytest.mark.parametrize("name", [GPT2, "google-bert/bert-base-multilingual-cased"])
def test_megatron_core_reads_our_shards(build, name):
    megatron = import_megatron("indexed_dataset")
    corpus = build(iter(awkward_texts(300)), tokenizer=tokenizer_of(name))
    theirs = megatron.IndexedDataset(corpus.prefixes[0])
    assert [theirs[index].tolist() for index in range(len(theirs))] == [ids.tolist() for ids in corpus]
    assert theirs.document_indices.tolist() == list(range(len(corpus) + 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.int64])
@pytest.mark.parametrize("multimodal", [False, True])
def test_we_read_megatron_core_s(tmp_path, dtype, multimodal):
    import torch

    builder = import_megatron("indexed_dataset").IndexedDatasetBuilder(f"{tmp_path}/a.v1.bin", dtype, multimodal)
    for sequence in ([1, 2, 3], [], [4]):
        builder.add_item(torch.tensor(sequence))
    builder.end_document()
    builder.finalize(f"{tmp_path}/a.v1.idx")
    for name in ("a.v1", "a.v1.idx", "a.v1.bin"):
        corpus = pickle.loads(pickle.dumps(tl.Corpus(tmp_path / name)))
        assert [ids.tolist() for ids in corpus] == [[1, 2, 3], [], [4]]
    assert (corpus.dtype, corpus.loss_mask(0).tolist(), corpus.source(0).line, verify(corpus)) == (
        dtype,
        [True] * 3,
        None,
        [],
    )
    assert not corpus[0].flags.writeable


def test_a_gpt_neox_merge_opens_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="GPT-NeoX merge"):
        assert len(tl.Corpus(write_pair(tmp_path / "a", [3, 4, 3, 4], table=[0]))) == 4


def test_a_real_index_without_its_tokens(shared):
    corpus = tl.Corpus(shared / "neox" / "data_tokenized_text_document")
    report = summarize(corpus)
    assert (report["documents"], report["tokens"]) == (21_990, 4_571_196)
    assert [report["lengths"][key] for key in ("min", "p50", "max")] == [18, 182, 1009]
    assert sum(bucket["documents"] for bucket in report["lengths"]["histogram"]) == 21_990
    with pytest.raises(tl.InputError, match="token file is missing"):
        corpus[0]


def test_info_says_whether_a_foreign_corpus_has_end_tokens(build, tmp_path):
    assert "no end token" in summarize(tl.Corpus(write_pair(tmp_path / "a", [3, 4])))["notes"][0]
    assert summarize(tl.Corpus(build(iter(["a", "b"])).prefixes[0]))["end_token"] == 50256


def test_an_index_out_of_range_names_the_range(build):
    with pytest.raises(IndexError, match="no document 2: documents run from 0 to 1"):
        build(iter(["a", "b"]))[2]


def test_verify_names_each_damaged_file(build, write, tmp_path):
    sound = build(write("a.txt", "one\n\ntwo\nthree\n"), shard_size=6).path
    assert verify(tl.Corpus(sound)) == []
    files = [*sound.glob("shard-*"), *sound.glob("tokenizer/*")]
    assert len(files) == 9
    for number, file in enumerate(files):
        for kind, change in enumerate((lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:-2], None)):
            copy = shutil.copytree(sound, tmp_path / f"copy-{number}-{kind}") / file.relative_to(sound)
            copy.write_bytes(change(copy.read_bytes())) if change else copy.unlink()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("warnings.warn", lambda *_, **__: None)
                faults = verify(tl.Corpus(tmp_path / f"copy-{number}-{kind}"))
            assert faults
            assert all(fault.startswith(f"{copy}: ") for fault in faults)


def test_verify_finds_an_id_outside_the_vocabulary(tmp_path, gpt2):
    prefix = write_pair(tmp_path / "a", [2, 2], first=50_254)
    assert verify(tl.Corpus(prefix, gpt2)) == [f"{prefix}.bin: id 50257 in document 1 is outside the vocabulary"]


@pytest.mark.filterwarnings("ignore:.*document table")
def test_a_mutated_index_gives_an_error_or_the_right_tokens(tmp_path):
    prefix = write_pair(tmp_path / "a", [3, 0, 4, 2])
    sound, expected = (tmp_path / "a.idx").read_bytes(), [ids.tolist() for ids in tl.Corpus(prefix)]
    refused = 0
    for at in range(len(sound)):
        for content in (sound[:at], *(sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :] for bit in (1, 2, 128))):
            (tmp_path / "a.idx").unlink()
            (tmp_path / "a.idx").write_bytes(content)
            try:
                assert [ids.tolist() for ids in tl.Corpus(prefix)] == expected
            except tl.InputError:
                refused += 1
    assert refused > 350


def test_a_mutated_manifest_is_refused(build):
    path = build(iter(["a"])).path / "manifest.json"
    sound, draw = path.read_text(), random.Random(0)
    for at in draw.sample([at for at, char in enumerate(sound) if char.isalnum()], 100):
        path.write_text(sound[:at] + ("7" if sound[at] != "7" else "8") + sound[at + 1 :])
        with pytest.raises(tl.InputError, match=r"manifest\.json"):
            tl.Corpus(path.parent)
