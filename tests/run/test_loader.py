import json
import runpy

import numpy as np
import pytest
from support import ROOT, cli, python

import tokenloom as tl


def global_batches(run, state, world_size, micro_batch_size, workers):
    loaders = [
        tl.Loader(run, rank=rank, world_size=world_size, micro_batch_size=micro_batch_size, workers=workers)
        for rank in range(world_size)
    ]
    for loader in loaders:
        loader.load_state_dict(state)
    rows = [item["targets"] for turn in zip(*loaders, strict=True) for item in turn]
    return np.concatenate(rows).reshape(-1, run.batch_size, run.seq_len)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("shape", [(1, None, 0), (2, 2, 0), (4, 1, 0), (2, 4, 2), (1, 2, 3)])
def test_resuming_with_other_ranks_and_workers_gives_the_same_batches(pair, shape):
    run = tl.Run(pair([5, 3, 8, 2, 13, 1, 7, 40]), "concat", 4, 8, steps=7)
    assert run.report()["corpora"][0]["epochs"] > 2
    before = tl.Loader(run, rank=0, world_size=2, micro_batch_size=1, workers=2)
    for _ in zip(range(2 * 4 + 3), before, strict=False):
        pass
    state = json.loads(json.dumps(before.state_dict()))
    assert np.array_equal(global_batches(run, state, *shape), [batch.targets for batch in run][2:])


def test_a_state_fits_a_longer_run_and_no_other(pair):
    corpus = pair([50])
    state = tl.Loader(tl.Run(corpus, seq_len=4, steps=3)).state_dict()
    tl.Loader(tl.Run(corpus, seq_len=4, steps=9)).load_state_dict(state)
    with pytest.raises(tl.TokenloomError, match="another run"):
        tl.Loader(tl.Run(corpus, seq_len=4, steps=3, seed=1)).load_state_dict(state)
    with pytest.raises(tl.TokenloomError, match="must divide"):
        tl.Loader(tl.Run(corpus, seq_len=4, batch_size=6), rank=0, world_size=4)


def test_a_missing_extra_says_how_to_install_it():
    code = """
import sys, tokenloom as tl
sys.modules["torch"] = None
try:
    tl.Loader(None)
except ModuleNotFoundError as error:
    print(error)
"""
    assert "pip install '.[torch]'" in python(code)


def test_the_example_learns_and_show_prints_what_the_model_got(build, tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "train.py"))
    run = tl.Run(build(ROOT / "examples" / "looms.jsonl"), "pack", 24, 2, steps=25)
    run.save(tmp_path / "run.json")
    model, received = example["make_model"](run), []
    model.register_forward_pre_hook(lambda _, arguments, keywords: received.append(keywords), with_kwargs=True)
    losses = example["train"](model, run)
    assert np.mean(losses[-3:]) < 0.7 * losses[0]
    rows = json.loads(cli("show", tmp_path / "run.json", "--step", 17, "--json").stdout)["rows"]
    for shown, given in {"input_ids": "input_ids", "targets": "shift_labels", "position_ids": "position_ids"}.items():
        assert [row[shown] for row in rows] == received[16][given].tolist()
