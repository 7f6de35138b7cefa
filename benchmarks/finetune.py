"""Prompts against TorchRL, and chats against `datasets.map` with TRL's packing.

The data folder holds gsm8k_test.jsonl and glaive_messages.jsonl.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

from measure import GPT2, SMOL, arguments, call, heading, in_turn, row, timed

COPIES, LENGTH = 100, 2048


def prompts(library: str, data: str) -> float:
    from transformers import AutoTokenizer

    if library == "torchrl":
        from torchrl.data import PromptTensorDictTokenizer
    else:
        from tokenloom.interop.torchrl import PromptTensorDictTokenizer
    records = list(map(json.loads, Path(data, "gsm8k_test.jsonl").read_bytes().splitlines()))
    tokenize = PromptTensorDictTokenizer(AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>"), 550)
    tokenize({"prompt": ["warm"], "label": [" up"]})
    sample = {
        "prompt": [record["question"] for record in records],
        "label": [" " + record["answer"] for record in records],
    }
    return timed(lambda: tokenize(sample)) / len(records)


def chats(library: str, path: str) -> float:
    """From a file to packed rows with masks, tokenizer loading included and imports left out."""
    with tempfile.TemporaryDirectory() as folder:
        return timed((_with_trl if library == "trl" else _with_tokenloom)(path, folder))


def _with_tokenloom(path: str, folder: str):
    from tokenloom import Run, build

    def work() -> int:
        corpus = build(path, SMOL, folder, messages="messages")
        return sum(len(batch.targets) for batch in Run(corpus, "pack", LENGTH, 64))

    return work


def _with_trl(path: str, folder: str):
    import datasets
    from transformers import AutoTokenizer, GPT2Tokenizer  # noqa: F401 - imported before the clock starts
    from trl import pack_dataset

    datasets.disable_progress_bars()

    def work() -> int:
        tokenizer = AutoTokenizer.from_pretrained(SMOL)
        # transformers needs markers in the template to make a mask.
        body = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
        marked = (
            "{% if message['role'] == 'assistant' %}{% generation %}BODY{% endgeneration %}{% else %}BODY{% endif %}"
        )
        template = tokenizer.chat_template.replace(body, marked.replace("BODY", body))
        assert "generation %}" in template

        def tokenize(batch: dict) -> dict:
            made = tokenizer.apply_chat_template(
                batch["messages"], chat_template=template, return_assistant_tokens_mask=True
            )
            return {key: made[key] for key in ("input_ids", "assistant_masks")}

        dataset = datasets.Dataset.from_json(path, cache_dir=folder)
        return len(
            pack_dataset(dataset.map(tokenize, batched=True, remove_columns=dataset.column_names), LENGTH, "bfd")
        )

    return work


def main() -> None:
    options = arguments(__doc__, ["prompts", "chats"])
    data = options.data.resolve()
    heading("Work", "Peer", "tokenloom", "Ratio")

    def compare(work: str, function, peer: str, value: Path, count: int) -> None:
        call(function, "tokenloom", value)  # compiles on first use
        ours, theirs = in_turn(
            {name: partial(call, function, name, value) for name in ("tokenloom", peer)}, options.repeats
        ).values()
        row(
            work,
            f"{peer} {count / theirs.seconds:,.0f}",
            f"{count / ours.seconds:,.0f}",
            f"{theirs.seconds / ours.seconds:.1f}×",
        )

    if "prompts" in options.only:
        compare("GSM8K rows a second, length 550", prompts, "torchrl", data, 1)
    if "chats" in options.only:
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.write(content := (data / "glaive_messages.jsonl").read_bytes() * COPIES)
            file.flush()
            compare("chats to packed rows a second", chats, "trl", Path(file.name), content.count(b"\n"))


if __name__ == "__main__":
    main()
