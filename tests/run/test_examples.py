"""Fine-tuning examples in rows, and on real models."""

import json

import numpy as np
import pytest
from support import ROBERTA, SMOL, cli, jsonl, tiny_model, tokenizer_of

import tokenloom as tl

X = -100


@pytest.fixture
def examples(build, write):
    """Examples with so many tokens of prompt and of answer. No end token is added."""

    def make(sizes, **options):
        source = write("a.jsonl", jsonl([{"p": " a" * prompt, "c": " b" * answer} for prompt, answer in sizes]))
        return build(source, **{"prompt": "p", "completion": "c", "no_eos": True} | options)

    return make


def rows(run):
    """Each segment as a for a token without loss and b for one with it."""
    shown = []
    for batch in run:
        for targets, segments in zip(batch.targets, batch.segment_ids, strict=True):
            marks = np.where(np.append(X, targets[:-1]) == X, "a", "b")
            assert targets[-1] == X
            shown += ["".join(marks[segments == segment]) for segment in range(1, segments.max() + 1)]
    return sorted(shown)


@pytest.mark.bounds
@pytest.mark.parametrize("layout", ["pack", "pad"])
@pytest.mark.parametrize(
    ("too_long", "expected", "dropped"),
    [
        ("drop", ["aab", "ab"], [2, 3, 4]),
        ("cut-end", ["aaabbb", "aab", "ab", "abbbbb"], [3]),
        ("cut-start", ["aaaabb", "aab", "ab", "abbbbb"], [4]),
    ],
)
def test_an_example_is_never_split(examples, layout, too_long, expected, dropped):
    run = tl.Run(examples([(2, 1), (3, 5), (6, 2), (1, 6), (1, 1)]), layout, 6, 2, too_long=too_long)
    report = run.report()["corpora"][0]["too_long"]
    assert rows(run) == expected
    assert [example["line"] for example in report["dropped_examples"]] == dropped
    assert (report["cut"], report["length_for_all"]) == (3 - len(dropped), 8)
    assert report["tokens_left_out"] == 28 - sum(map(len, expected))


def test_a_cut_at_the_start_keeps_the_start_token(examples):
    corpus = examples([(6, 2), (1, 1)], tokenizer=tokenizer_of(ROBERTA), no_eos=False)
    batch = tl.Run(corpus, "pack", 6, order="sequential", too_long="cut-start").batch(0)
    assert batch.input_ids.tolist() == [[0, 10, 10, 741, 741, 2]]
    assert batch.targets.tolist() == [[X, X, 741, 741, 2, X]]
    assert (batch.position_ids.tolist(), batch.segment_ids.tolist()) == ([[0, 1, 2, 3, 4, 5]], [[1] * 6])


def test_what_cannot_be_done(examples):
    with pytest.raises(tl.TokenloomError, match=r"Nothing is left.*shortest has 8"):
        tl.Run(examples([(6, 2)]), "pad", 6, too_long="cut-end")
    for options in ({"layout": "concat"}, {"layout": "windows"}):
        with pytest.raises(tl.TokenloomError, match="would split"):
            tl.Run(examples([(1, 1)]), seq_len=6, **options)


def test_plan_reports_what_does_not_fit(examples, tmp_path):
    arguments = "plan", examples([(1, 1)] * 199 + [(9, 1)]).path, "-o", "run.json", "--seq-len", 6, "--batch-size", 4
    printed = cli(*arguments, cwd=tmp_path).stdout
    assert "1 example(s) dropped and 0 cut, leaving out 10 tokens" in printed
    assert "A length of 2 keeps 99% whole, and 10 all" in printed
    assert "dropped  10 tokens  a.jsonl:200" in printed
    assert json.loads(cli(*arguments, "--json", cwd=tmp_path).stdout)["layout"] == "pack"


def test_a_packed_batch_has_the_loss_of_the_same_examples_padded(build):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32).eval()
    chats = [
        {
            "messages": [
                {"role": "user", "content": f"Count to {n}."},
                {"role": "assistant", "content": " ".join(map(str, range(1, n + 1)))},
            ]
        }
        for n in range(2, 6)
    ]
    corpus = build(chats, tokenizer=tokenizer_of(SMOL), messages="messages")
    packed, padded = tl.Run(corpus, "pack", 96, 2).batch(0), tl.Run(corpus, "pad", 56, 4).batch(0)
    assert (len(packed.spans), len(padded.spans)) == (4, 4)
    with torch.no_grad():
        loss = model(**padded.to_hf()).loss.item()
        assert model(**packed.to_hf()).loss.item() == pytest.approx(loss, rel=1e-4)
        leaky = {name: packed.to_hf()[name] for name in ("input_ids", "labels")}
        assert model(**leaky).loss.item() != pytest.approx(loss, rel=1e-2)


@pytest.mark.filterwarnings("ignore")
def test_the_real_trainer_gets_the_run_s_steps_and_resumes(examples, tmp_path):
    from transformers import TrainingArguments

    from tokenloom.interop.transformers import RunTrainer

    corpus = examples([(1 + number % 4, 1 + number % 3) for number in range(40)])
    run = tl.Run(corpus, "pack", 12, 4, steps=8, split="8,2", pad_id=0)
    held_out = tl.Run(corpus, "pack", 12, 2, split="8,2", part="validation", pad_id=0)
    options = {
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 0.01,
        "use_cpu": True,
    }

    def train(checkpoint):
        model, seen = tiny_model("llama", 300), []
        model.register_forward_pre_hook(
            lambda _, __, keywords: seen.extend(keywords["input_ids"].tolist()), with_kwargs=True
        )
        arguments = TrainingArguments(tmp_path / "out", save_steps=5, logging_steps=1, report_to=[], **options)
        trainer = RunTrainer(model, arguments, train_dataset=run, eval_dataset=held_out)
        trainer.train(resume_from_checkpoint=checkpoint)
        return trainer, list(seen)

    trainer, seen = train(None)
    assert seen == [row for batch in run for row in batch.input_ids.tolist()]
    first = trainer.state.log_history[0]["loss"]
    assert first == pytest.approx(tiny_model("llama", 300)(**run.batch(0).to_hf()).loss.item(), abs=1e-3)
    assert trainer.evaluate()["eval_loss"] < 0.8 * first
    assert train(str(tmp_path / "out" / "checkpoint-5"))[1] == seen[20:]
    with pytest.raises(tl.TokenloomError, match="Make them agree"):
        RunTrainer(trainer.model, TrainingArguments(tmp_path / "out", use_cpu=True), train_dataset=run)


def test_the_trainer_s_arguments_ask_for_no_epochs_and_can_be_used_again(pair, tmp_path):
    from transformers import TrainingArguments

    from tokenloom.interop.transformers import RunTrainer

    def arguments(**options):
        return TrainingArguments(tmp_path / "out", use_cpu=True, report_to=[], **options)

    model, corpus, plain = tiny_model("llama", 300), pair([40]), arguments()
    short, long = (tl.Run(corpus, "concat", 4, 8, steps=steps) for steps in (2, 5))
    assert [RunTrainer(model, plain, train_dataset=run).args.max_steps for run in (short, long)] == [2, 5]
    for epochs in (2.0, 3):
        with pytest.raises(tl.TokenloomError, match="alone decides"):
            RunTrainer(model, arguments(num_train_epochs=epochs), train_dataset=short)
    with pytest.warns(UserWarning, match="has no effect"):
        RunTrainer(model, arguments(num_train_epochs=3.0), train_dataset=short)
