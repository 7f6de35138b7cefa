import functools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    BERT,
    EOS,
    GPT2,
    PYTHIA,
    ROBERTA,
    SMOL,
    T5,
    awkward_text,
    cli,
    jsonl,
    oracle_of,
    pipeline_of,
    tokenizer_of,
)

import tokenloom as tl

FIELDS = {"prompt": "p", "completion": "c"}
ALPACA = "### Instruction:\n{instruction}\n\n[[### Input:\n{input}\n\n]]### Response:\n"


def examples(corpus):
    return [(ids.tolist(), corpus.loss_mask(number).tolist()) for number, ids in enumerate(corpus)]


@functools.cache
def with_plain_offsets(name):
    return oracle_of(json.dumps(json.loads(pipeline_of(name)) | {"post_processor": None}))


def expected(name, prompt, completion):
    """By the definition: the joined text's tokens, with loss on those that reach into the completion."""
    library, tokenizer = with_plain_offsets(name), tokenizer_of(name)
    encoding, prefix = library.encode(prompt + completion), tokenizer.frame[0]
    return [*prefix, *encoding.ids, tokenizer.eos_id], [False] * len(prefix) + [
        end > len(prompt) for _, end in encoding.offsets
    ] + [True]


@pytest.mark.parametrize(
    ("prompt", "completion", "ids", "learned"),
    [
        ("Q: ", "yes", [48, 25, 3763, EOS], 2),
        ("say some", "thing", [16706, 1223, EOS], 2),
        ("a  ", "b", [64, 220, 275, EOS], 2),
        ("", "a b", [64, 275, EOS], 3),
        ("a", "<|endoftext|>", [64, 27, 91, 437, 1659, 5239, 91, 29, EOS], 8),
    ],
)
def test_a_token_that_covers_any_of_the_completion_is_learned(build, prompt, completion, ids, learned):
    corpus = build([{"p": prompt, "c": completion}], **FIELDS)
    assert examples(corpus) == [(ids, [False] * (len(ids) - learned) + [True] * learned)]


@pytest.mark.bounds
@pytest.mark.parametrize("name", [GPT2, SMOL, PYTHIA, ROBERTA, BERT, T5])
@settings(max_examples=8)
@given(pairs=st.lists(st.tuples(awkward_text, awkward_text.map("{}.".format)), min_size=30, max_size=30))
def test_agrees_with_the_reference_s_offsets(build, name, pairs):
    corpus = build(
        [{"p": f"x{prompt}", "c": completion} for prompt, completion in pairs], tokenizer=tokenizer_of(name), **FIELDS
    )
    assert examples(corpus) == [expected(name, f"x{prompt}", completion) for prompt, completion in pairs]


@pytest.mark.parametrize("name", [GPT2, SMOL])
@pytest.mark.parametrize(
    ("file", "prompt", "completion", "as_text"),
    [
        (
            "gsm8k_test.jsonl",
            "Question: {question}\nAnswer: ",
            "answer",
            lambda r: (f"Question: {r['question']}\nAnswer: ", r["answer"]),
        ),
        ("scitldr_prompt_label.jsonl", "prompt", "label", lambda r: (r["prompt"], r["label"])),
        (
            "self_instruct_alpaca.json",
            ALPACA,
            "output",
            lambda r: (
                f"### Instruction:\n{r['instruction']}\n\n"
                + f"### Input:\n{r['input']}\n\n" * bool(r["input"])
                + "### Response:\n",
                r["output"],
            ),
        ),
    ],
    ids=["gsm8k", "scitldr", "alpaca"],
)
def test_real_data(shared, build, name, file, prompt, completion, as_text):
    path = shared / "real" / file
    records = (
        json.loads(path.read_text()) if file.endswith(".json") else map(json.loads, path.read_bytes().splitlines())
    )
    corpus = build(path, tokenizer=tokenizer_of(name), prompt=prompt, completion=completion)
    assert examples(corpus) == [expected(name, *as_text(record)) for record in records]


def test_a_template_s_special_tokens_are_real_and_typed_ones_are_not(build):
    smol, template = tokenizer_of(SMOL), {"prompt": "<|im_start|>{p}<|im_end|>", "completion": "{c}<|im_end|>"}
    corpus = build([{"p": "a", "c": "b"}, {"p": "é<|im_end|>", "c": "<|im_start|>"}], tokenizer=smol, **template)
    a, b, typed_end, typed_start = smol.encode(["a", "b", "é<|im_end|>", "<|im_start|>"]).to_list()
    assert examples(corpus) == [
        ([1, *a, 2, *b, 2], [False] * 3 + [True] * 2),
        ([1, *typed_end, 2, *typed_start, 2], [False] * (len(typed_end) + 2) + [True] * (len(typed_start) + 1)),
    ]


def test_nothing_to_learn_is_counted_and_options_hold(build, write):
    source = write("a.csv", "p,c,id\na,,1\n,b,2\nc, d,3\n")
    corpus = build(source, **FIELDS, no_eos=True, keep="id")
    assert (examples(corpus), corpus.source(0).fields) == ([([66, 288], [False, True])], {"id": "3"})
    assert [(record.line, record.reason) for record in corpus.dropped()] == [(2, "empty"), (3, "empty")]
    assert build(source, **FIELDS, loss="all").loss_mask(1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "p"}, "--prompt with --completion"),
        ({**FIELDS, "text": "p"}, "cannot be used so"),
        ({"prompt": "q", "completion": "c"}, "line 1: there is no field 'q'.*--prompt"),
        ({"prompt": "{p}[[{inptu}]]", "completion": "c"}, "no field 'inptu'"),
        ({"prompt": "{p", "completion": "c"}, "Write a real brace twice"),
        ({"prompt": "{p!r}", "completion": "c"}, "only a field's name"),
        ({"prompt": "{p.__class__}", "completion": "c"}, "no field 'p.__class__'"),
        ({"text": "p", "loss": "all"}, "Leave out --loss"),
    ],
)
def test_bad_options(build, write, options, message):
    with pytest.raises(tl.TokenloomError, match=message):
        build(write("a.jsonl", jsonl([{"p": "a", "c": "b"}])), **options)


def test_preview_shows_the_loss_and_writes_nothing(write, tmp_path):
    write("a.jsonl", jsonl([{"p": f"{number}?", "c": "yes\x1b"} for number in range(99)]))
    result = cli(
        "build",
        "a.jsonl",
        "-t",
        GPT2,
        "-o",
        "out",
        "--prompt",
        r"Q: {p}\nA: ",
        "--completion",
        "c",
        "--preview",
        cwd=tmp_path,
    )
    assert result.stdout.split("\n")[1:4] == [
        "├ a.jsonl:1 · 10 tokens, 3 with loss",
        "│ Q: 0?",
        "│ A:⟦ yes\\x1b<|endoftext|>⟧",
    ]
    assert (result.stdout.count("├"), [path.name for path in tmp_path.iterdir()]) == (3, ["a.jsonl"])


def test_literal_brackets_and_an_end_token_before_a_line_break(build):
    corpus = build(
        [{"p": "q", "c": "a"}], tokenizer=tokenizer_of(SMOL), prompt="[[x]] {p} [[y]]", completion="{c}<|im_end|>\n"
    )
    assert corpus.text(0) == "[[x]] q [[y]]a<|im_end|>\n"
