import functools
import json

import pytest
from support import BERT, GPT2, SMOL, awkward_texts, cases

from tokenloom.interop.torchrl import PromptTensorDictTokenizer, TensorDictTokenizer

# The right values, where upstream's are wrong.
CORRECTED = {
    "exact_fit": {"valid_sample": [True]},
    "truncated_exactly_at_inner_eos": {"valid_sample": [False]},
    "empty_prompt_and_empty_label": {"valid_sample": [True, False, False]},
    "boundary_merge_trailing_space": {"prompt_rindex": [2]},
    "boundary_merge_inside_word": {"prompt_rindex": [0]},
    "left_padding": {"prompt_rindex": [5], "valid_sample": [True]},
    "bert_cls_sep": {"prompt_rindex": [3], "valid_sample": [True]},
    "no_padding_no_truncation_plain_dict": {"prompt_rindex": [9, 0], "valid_sample": [False, True]},
}


@functools.cache
def hugging(name, padding_side="right", truncation_side="right"):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, padding_side=padding_side, truncation_side=truncation_side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def lists(result):
    return {name: values if isinstance(values, list) else values.tolist() for name, values in result.items()}


@cases("prompt_tokenizer")
def test_recorded_cases(case):
    setup, expected = case["params"], case["expected"]
    call = PromptTensorDictTokenizer(
        hugging(setup["tokenizer"], setup["padding_side"], setup["truncation_side"]), **setup["kwargs"]
    )
    if case["name"] == "length_mismatch":
        with pytest.raises(ValueError, match="2 prompts and 1 labels"):
            call(case["inputs"])
        return
    result = call(case["inputs"])
    if case["name"] == "single_string_not_a_batch":
        assert (list(result.batch_size), result["prompt_rindex"].item(), result["input_ids"].shape) == ([], 1, (8,))
        return
    assert (type(result).__name__, lists(result)) == (
        expected["type"],
        expected["fields"] | CORRECTED.get(case["name"], {}),
    )
    if expected["type"] == "TensorDict":
        assert (list(result.batch_size), str(result.device)) == (
            [len(case["inputs"]["label"])],
            str(expected["device"]),
        )
        assert {name: str(values.dtype) for name, values in result.items()} == expected["dtypes"]


@pytest.mark.parametrize("name", [GPT2, BERT])
@pytest.mark.parametrize("sides", [("right", "right"), ("left", "left")])
@pytest.mark.parametrize(
    ("padding", "truncation"), [("max_length", True), ("longest", False), (False, True), ("max_length", False)]
)
def test_the_fields_are_the_tokenizer_s_own(name, sides, padding, truncation):
    tokenizer, texts = hugging(name, *sides), awkward_texts(40, longest=12)
    result = TensorDictTokenizer(tokenizer, 12, padding=padding, truncation=truncation, return_tensordict=False)(
        {"text": texts}
    )
    assert dict(result) == dict(
        tokenizer(
            texts, max_length=12 if truncation or padding != "longest" else None, padding=padding, truncation=truncation
        )
    )


def test_left_truncation_moves_the_index():
    result = PromptTensorDictTokenizer(hugging(GPT2, "right", "left"), 4)(
        {"prompt": ["a b c d", "a"], "label": [" e f", " b c d e f"]}
    )
    assert (result["prompt_rindex"].tolist(), result["valid_sample"].tolist()) == ([1, -1], [False, False])


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_inside_datasets_map(shared, name):
    import datasets

    records = list(map(json.loads, (shared / "real" / "scitldr_prompt_label.jsonl").read_bytes().splitlines()))
    dataset, tokenizer = datasets.Dataset.from_list(records), hugging(name, "left")
    call = PromptTensorDictTokenizer(tokenizer, 300, return_tensordict=False)
    mapped = dataset.map(call, batched=True, batch_size=64, num_proc=2)
    assert dataset.select(range(3)).map(call).to_list() == mapped.select(range(3)).to_list()
    for row in mapped:
        assert row["valid_sample"] == (len(tokenizer(row["prompt"] + row["label"]).input_ids) <= 300)
        if row["valid_sample"]:
            assert tokenizer.decode(row["input_ids"][row["prompt_rindex"] + 1 :]).strip() == row["label"].strip()


def test_tokens_added_later_are_seen():
    tokenizer = hugging.__wrapped__(GPT2)
    call = TensorDictTokenizer(tokenizer, 1)
    assert call({"text": "<foo>"})["input_ids"].tolist() == [27]
    tokenizer.add_tokens(["<foo>"])
    assert call({"text": "<foo>"})["input_ids"].tolist() == [50257]
