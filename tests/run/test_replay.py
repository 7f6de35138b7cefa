"""The `megatron` and `neox` orders against those trainers."""

import random

import numpy as np
import pytest
from support import cases, import_megatron

import tokenloom as tl


def samples(run, count):
    return [run.sample(index).tokens.tolist() for index in range(count)]


def neox_run(corpus, case, **options):
    settings = {"steps": case["train_iters"], "seed": case["seed"], "order": "neox", "split": case.get("splits")}
    settings |= {"packing": case.get("packing_impl", "packed"), "allow_chopped": case.get("allow_chopped", True)}
    return tl.Run(corpus, "concat", case["seq_len"], case["batch_size"], **settings | options)


@pytest.mark.bounds
@cases("neox_order")
@pytest.mark.parametrize("cached", [False, True])
def test_neox(pair, tmp_path, case, cached):
    arrays = [case[name] for name in ("doc_idx", "sample_idx", "shuffle_idx")]
    for name, array in zip(case["cache_files"], arrays, strict=True):
        np.save(tmp_path / f"data{name}", array)
    run = neox_run(pair(case["doc_lengths"]), case, index_files=tmp_path if cached else None)
    assert [array.tolist() for array in vars(run.order.members[0].indices).values()] == arrays
    for expected in case["expected"]:
        index, text = expected["sample_id"], expected["neox_text"]
        if text is None:
            with pytest.raises(tl.TokenloomError, match="GPT-NeoX cannot read"):
                run.sample(index)
            continue
        assert run.sample(index).tokens.tolist() == text
        row = run.batch(index // run.batch_size, slice(index % run.batch_size, index % run.batch_size + 1))
        assert (row.input_ids[0].tolist(), row.targets[0].tolist()) == (
            text[:-1],
            [token or -100 for token in text[1:]],
        )


@cases("neox_order", "blend_cases")
def test_neox_blends(pair, case):
    corpora = [pair(lengths, first=1 + 1000 * number) for number, lengths in enumerate(case["doc_lengths"])]
    assert samples(neox_run(corpora, case, weights=case["weights"]), 24) == case["neox_text"]


def test_neox_s_loader_starts_again_in_the_last_step(pair):
    case = {"seq_len": 4, "batch_size": 4, "train_iters": 6, "seed": 42}
    plain, replayed = (neox_run(pair([5, 3, 8, 2, 7]), case, round_size=size) for size in (None, 2))
    assert "round_size" in plain.report()["notes"][0]
    assert samples(replayed, 24) == samples(plain, 22) + samples(plain, 2)


def test_neox_skips_documents_with_no_label(pair):
    labels = pair([2, 3, 2], dtype="<i4", code=4, tokens=[5, 5, -100, -100, -100, -100, 5])
    run = tl.Run(pair([2, 3, 2]), "concat", 3, 6, steps=1, order="neox", packing="unpacked", labels=labels)
    assert set(run.batch(0).spans.document) == {0, 2}


def test_an_overdrawn_blend(pair):
    corpora, options = [pair([3]) for _ in range(5)], {"weights": [1, 1, 1, 1, 96], "steps": 3}
    run = tl.Run(corpora, "concat", 2, 10, order="neox", **options)
    assert sum(member["samples"] for member in run.report()["corpora"]) == 30
    with pytest.raises(tl.TokenloomError, match="builds only"):
        tl.Run(corpora, "concat", 2, 10, order="megatron", steps=3)


@cases("mcore_order")
def test_megatron(pair, case):
    corpora = [pair(lengths, first=1 + 1000 * number) for number, lengths in enumerate(case["doc_lengths"])]
    options = {
        "seed": case["seed"],
        "split": case["split"],
        "weights": case["weights"],
        "extra_token": case["add_extra_token"],
    }
    run = tl.Run(corpora, "concat", case["seq_len"], steps=case["num_samples"], order="megatron", **options)
    assert samples(run, len(case["expected"])) == [expected["tokens"] for expected in case["expected"]]


def megatron_dataset(corpora, options, cache, monkeypatch):
    """The real megatron-core's dataset for a run's options."""
    gpt, builder = import_megatron("gpt_dataset"), import_megatron("blended_megatron_dataset_builder")
    monkeypatch.setattr("torch.distributed.get_rank", lambda group=None: 0)
    tokenizer = type("Tokenizer", (), {"vocab_size": 65536, "eod": 0, "unique_identifiers": {}})()
    config = gpt.GPTDatasetConfig(
        random_seed=options["seed"],
        sequence_length=options["seq_len"],
        blend=([str(corpus.path) for corpus in corpora], options["weights"]),
        split=options["split"],
        path_to_cache=str(cache),
        tokenizer=tokenizer,
        add_extra_token_to_sequence=options["extra_token"],
        **dict.fromkeys(
            ("reset_position_ids", "reset_attention_mask", "eod_mask_loss", "create_attention_mask"), False
        ),
    )
    wanted = ["train", "validation", "test"].index(options["part"])
    config.split_matrix = [share if part == wanted else None for part, share in enumerate(config.split_matrix)]
    sizes = [options["steps"] if part == wanted else 0 for part in range(3)]
    return builder.BlendedMegatronDatasetBuilder(gpt.GPTDataset, sizes, lambda: True, config).build()[wanted]


@pytest.mark.filterwarnings("ignore")
def test_random_cases_against_the_real_megatron_core(pair, tmp_path, monkeypatch):
    compared = 0
    for seed in range(120):
        draw = random.Random(seed)
        corpora = [
            pair(draw.choices([0, *range(1, 30)], k=draw.randint(12, 30)), first=1 + 1000 * n)
            for n in range(draw.choice([1, 1, 2, 3]))
        ]
        weights = draw.choice([None, [draw.uniform(0.2, 3) for _ in corpora]])
        options = {
            "seed": seed,
            "seq_len": draw.randint(2, 9),
            "steps": draw.randint(1, 200) if weights or len(corpora) == 1 else draw.choice([None, 3]),
            "weights": weights,
            "split": draw.choice(["100,0,0", "1,1,1", "5,3,2"]),
            "extra_token": draw.random() < 0.7,
        }
        options["part"] = "train" if options["split"] == "100,0,0" else draw.choice(["train", "validation", "test"])
        try:
            theirs = megatron_dataset(corpora, options, tmp_path / f"cache-{seed}", monkeypatch)
        except IndexError:
            continue  # an overdrawn blend, past the samples that the run takes
        for files in (None, tmp_path / f"cache-{seed}"):
            run = tl.Run(corpora, order="megatron", index_files=files, **options)
            assert run.samples == (options["steps"] or len(theirs))
            for index, batch in enumerate(run):
                item = theirs[index]
                assert batch.input_ids[0].tolist() == item["tokens"].tolist(), (seed, index)
                assert batch.targets[0].tolist() == item["labels"].where(item["loss_mask"] > 0, -100).tolist()
        compared += 1
    assert compared > 100


def test_index_files_are_checked_and_never_unpickled(pair, tmp_path):
    corpus, stem = pair([5, 3, 8, 2]), f"{tmp_path}/d_train_indexmap_4ns_4sl_1234s_"
    options = {"seq_len": 4, "steps": 4, "order": "neox", "index_files": stem}
    made = tl.Run(corpus, **options | {"index_files": None}).order.members[0].indices
    for name, array in zip(("doc", "sample", "shuffle"), vars(made).values(), strict=True):
        np.save(f"{stem}{name}_idx.npy", array)
    tl.Run(corpus, **options).save(tmp_path / "run.json")
    assert tl.Run.load(tmp_path / "run.json").index_files[0][0].name.endswith("doc_idx.npy")
    for other, changed, message in [
        (pair([5, 4, 7, 2]), {}, "not made from"),
        (corpus, {"split": "1,1"}, "not made from"),
        (corpus, {"seed": 1}, "0 agree"),
    ]:
        with pytest.raises(tl.TokenloomError, match=message):
            tl.Run(other, **options | changed)
    np.save(f"{stem}doc_idx.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(tl.InputError, match="pickles are never loaded"):
        tl.Run(corpus, **options)
    with pytest.raises(tl.InputError, match="has changed"):
        tl.Run.load(tmp_path / "run.json")


def test_the_order_needs_only_the_index(shared, tmp_path):
    run = tl.Run(
        shared / "neox" / "data_tokenized_text_document", "concat", 2048, 16, steps=100, order="neox", split="969,30,1"
    )
    run.save(tmp_path / "run.json")
    spans = tl.Run.load(tmp_path / "run.json").batch(99).spans
    assert (run.order.members[0].documents, np.bincount(spans.row, spans.length).tolist()) == (
        range(21_308),
        [2049] * 16,
    )
