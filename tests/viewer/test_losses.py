import gzip
import json

import numpy as np
import pytest
from support import jsonl

import tokenloom as tl
from tokenloom.viewer.losses import read_losses
from tokenloom.viewer.spikes import find_spikes

HISTORY = [
    {"epoch": 0.1, "loss": 2.5, "step": 10},
    {"eval_loss": 9.0, "step": 10},
    {"epoch": 0.2, "loss": 1.25, "step": 2000},
    {"train_loss": 7.0, "step": 2000},
]
LOGS = {
    "plain.csv": "step,loss\n10,2.5\n2000,1.25\n",
    "unsorted.tsv": "loss\titeration\n1.25\t2000.0\n2.5\t1e1\n",
    "spreadsheet.CSV": "\ufeffMy run\r\n\r\n Step ;Loss\r\n10;2,5\r\n\r\n2 000;1,25\r\n",
    "tensorboard.csv": "Wall time,Step,Value\n1.5,10,2.5\n2.5,2000,1.25\n",
    "lightning.csv": "epoch,step,train_loss,val_loss\n0,10,2.5,\n0,10,,9\n1,2000,1.25,\n",
    "wandb.csv": '"Step","train/global_step","eval-1 - train/loss","eval-1 - train/loss__MAX","eval/loss"\n'
    '"0","10","2.5","8","9"\n"1","2000","1.25","8","9"\n',
    "lines.jsonl": jsonl(HISTORY),
    "nested.jsonl": jsonl([{"step": 10, "train": {"loss": 2.5}}, {"step": 2000, "train": {"loss": "1.25"}}]),
    "lines.jsonl.gz": gzip.compress(jsonl(HISTORY).encode()),
    "history.json": json.dumps(HISTORY),
    "trainer_state.json": json.dumps({"global_step": 2000, "log_history": HISTORY}, indent=2),
}


@pytest.mark.parametrize("name", LOGS)
def test_logs_as_trainers_write_them(name, write):
    losses = read_losses(write(name, LOGS[name]))
    assert (losses.steps.tolist(), losses.values.tolist(), losses.notes) == ([10, 2000], [2.5, 1.25], [])


def test_a_restart_and_a_missing_loss_are_noted_and_nan_is_kept(write):
    records = [(1, 5.0), (2, 4.0), (2, 3.0), (3, None), (4, float("nan")), (5, float("inf"))]
    losses = read_losses(write("log.jsonl", jsonl({"step": step, "loss": loss} for step, loss in records)))
    assert losses.steps.tolist() == [1, 2, 4, 5]
    np.testing.assert_array_equal(losses.values, [5, 3, np.nan, np.inf])
    assert "1 record(s) repeat a step" in losses.notes[0]
    assert "no loss, such as 3" in losses.notes[1]


def test_a_step_0_is_never_guessed_at(write):
    path = write("log.csv", "iter,loss\n0,9\n1,8\n")
    with pytest.raises(tl.InputError, match=r"line 2: the log has a step 0\. Pass --first-step 0"):
        read_losses(path)
    from_0, from_1 = read_losses(path, first_step=0), read_losses(path, first_step=1)
    assert (from_0.steps.tolist(), from_0.values.tolist()) == ([1, 2], [9, 8])
    assert (from_1.steps.tolist(), from_1.values.tolist()) == ([1], [8])


def test_fields_can_be_named(write):
    losses = read_losses(write("log.csv", "n,loss,val_loss\n3,1,2\n"), step_field="n", loss_field="val_loss")
    assert (losses.name, losses.steps.tolist(), losses.values.tolist()) == ("val_loss", [3], [2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "there are no records"),
        ("a.json", '{"log_history": []}', "there are no records"),
        ("a.csv", "n,loss\n1,2\n", "the fields are: 'n', 'loss'. Name it with --step-field"),
        ("a.csv", "step,eval_loss\n1,2\n", "the fields are: 'step', 'eval_loss'. Name one with --loss-field"),
        ("a.csv", "step,a - loss,b - loss\n1,2,3\n", "could be 'a - loss' or 'b - loss'"),
        ("a.csv", "step,loss\n49,3\n99,2\n149,1\n", "the steps 49, 99, 149, … seem to count from 0"),
        ("a.csv", "step,loss\n1,\n", "no record has a value for 'loss'"),
        ("a.csv", "step,loss\n1,2\n2,n/a\n", "line 3: the loss is 'n/a'"),
        ("a.csv", 'step,loss\n1,2.5\n2,"1,250"\n', "line 3: the loss is '1,250'"),
        ("a.csv", "step,loss\n1.5,2\n", "line 2: the step is '1.5', which is not a whole number"),
        ("a.csv", "step,loss\n500,2\n1.000,2\n", "line 3: the step is '1.000'"),
        ("a.jsonl", '{"step": 1, "loss": 2}\n{"loss": 2}\n', "line 2: the step is ''"),
        ("a.jsonl", '{"step": 1, "loss": 2}\n{"step"\n', "line 2: not valid JSON"),
        ("a.txt", "step 1: loss 2.5\n", "Give UTF-8 CSV or JSON Lines"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(name, content, message, write):
    with pytest.raises(tl.InputError) as error:
        read_losses(write(name, content))
    assert message in str(error.value)


def curve(seed, steps=3000):
    """It falls fast and then slowly, and so does its noise."""
    level = 2.5 + 8 / (1 + np.arange(steps) / 30)
    return level * (1 + np.random.default_rng(seed).normal(0, 0.01, steps))


@pytest.mark.parametrize("seed", range(10))
def test_spikes_are_found_and_noise_is_not(seed):
    losses = curve(seed)
    assert find_spikes(losses) == []
    losses[100] *= 1.3
    losses[1000:1004] += [0.5, 2, 1, 0.4]
    losses[2000] -= 1  # a dip is no spike
    losses[2990:] = np.nan
    spikes = find_spikes(losses)
    assert [(spike.first, spike.peak) for spike in spikes] == [(100, 100), (1000, 1001), (2990, 2990)]
    assert spikes[1].level == pytest.approx(2.74, abs=0.05)


def test_a_loss_that_jumps_and_stays_is_one_spike():
    losses = curve(0)
    losses[1500:] += 3
    assert [spike.first for spike in find_spikes(losses)] == [1500]


@pytest.mark.parametrize(
    ("losses", "peaks"),
    [([1], []), ([np.nan], [0]), ([2, 1], []), ([1] * 50, []), ([1] * 50 + [1.001], []), ([1, 1, 1, 9, 1, 1, 1], [3])],
)
def test_short_and_flat_curves(losses, peaks):
    assert [spike.peak for spike in find_spikes(np.array(losses, float))] == peaks
