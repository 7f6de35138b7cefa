"""A transformers model as one function: from padded ids and their mask to a row of numbers for each."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from tokenloom.errors import TokenloomError
from tokenloom.inference.models.card import Card
from tokenloom.inference.models.files import ModelFiles
from tokenloom.inference.models.pooling import SentenceHead
from tokenloom.ragged import Array
from tokenloom.tokenizer.definition import load_definition

_PROBE = "A loom holds the warp under tension, so that the weft can be woven through it."
_USUAL_LENGTH = 512


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What transformers would print about the weights is checked here instead."""
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _task_of(files: ModelFiles, config: Any) -> str:
    architecture = (config.architectures or ["Model"])[0]
    if architecture.endswith("ForSequenceClassification"):
        return "classify"
    if files.find("modules.json") or (architecture.endswith("Model") and "Head" not in architecture):
        return "embed"
    raise TokenloomError(
        f"{files.name} is a {architecture}, neither a text classifier nor a sentence embedding model. "
        "Pass --task embed for the mean of its token states, or run it through a --handler."
    )


def _load(files: ModelFiles, task: str | None, dtype: str, trust_remote_code: bool) -> tuple[Any, Any, str]:
    if files.is_local and not files.find("config.json"):
        raise TokenloomError(f"{files.name} has no config.json. Save it with save_pretrained, or name its --handler.")
    source = files.folder if files.is_local else files.name
    # Never None, which would ask at the terminal.
    options = {"trust_remote_code": trust_remote_code} | ({} if files.is_local else {"revision": files.folder.name})
    try:
        config = transformers.AutoConfig.from_pretrained(source, **options)
        task = task or _task_of(files, config)
        kind = transformers.AutoModelForSequenceClassification if task == "classify" else transformers.AutoModel
        model, report = kind.from_pretrained(source, dtype=dtype, output_loading_info=True, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    except TokenloomError:
        raise
    except Exception as error:  # transformers, safetensors and pickle each have their own
        if "trust_remote_code" in str(error):
            raise TokenloomError(
                f"{files.name} needs code of its own. If you trust it, pass --trust-remote-code."
            ) from None
        raise TokenloomError(f"{files.name} cannot be loaded: {' '.join(str(error).split())}") from error
    if task == "embed" and config.is_encoder_decoder:
        model = model.get_encoder()
    unused = ("pooler.", "decoder.") if task == "embed" else ()
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(unused)):
        raise TokenloomError(
            f"{files.name} has no weights for {missing[0]}, so its results would be random. Give a trained model."
        )
    # Without its files, transformers makes a tokenizer that knows only the special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise TokenloomError(f"{files.name} has no tokenizer. Save it there with the tokenizer's save_pretrained.")
    return model, tokenizer, task


def _activation(config: Any) -> str:
    """As transformers' pipeline chooses it."""
    if config.problem_type == "regression":
        return "none"
    return "sigmoid" if config.problem_type == "multi_label_classification" or config.num_labels == 1 else "softmax"


def _longest_row(model: Any, tokenizer: Any, wanted: int | None) -> int:
    positions = getattr(model.config, "max_position_embeddings", 0) or 0
    # RoBERTa's positions start after its padding id.
    table = next((module for name, module in model.named_modules() if name.endswith(".position_embeddings")), None)
    if getattr(table, "padding_idx", None) is not None:
        positions -= table.padding_idx + 1  # type: ignore[union-attr]
    limits = [wanted or tokenizer.model_max_length, positions]
    return int(min((limit for limit in limits if 0 < limit < 1 << 30), default=_USUAL_LENGTH))


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, files: ModelFiles, task: str | None, device: str, dtype: str, trust_remote_code: bool) -> None:
        super().__init__()
        if device != "cpu" and not torch.cuda.is_available():
            raise TokenloomError(f"The device is {device}, and torch finds no GPU. Use a CUDA build of it, or the CPU.")
        with _quiet():
            self.model, tokenizer, task = _load(files, task, dtype, trust_remote_code)
            self.head, config = SentenceHead(files) if task == "embed" else None, self.model.config
            config.use_cache = False
            # A decoder finds each row's last token by this id.
            if getattr(config, "pad_token_id", None) is None:
                config.pad_token_id = tokenizer.pad_token_id or tokenizer.eos_token_id or 0
            self.device = device
            self.to(device).eval().requires_grad_(False)
            self.card = self._describe(files, tokenizer)
            self._skip_unread_tokens()

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        outputs = self.model(input_ids=input_ids, attention_mask=attention_mask)
        return outputs.logits.float() if self.head is None else self.head(outputs[0], attention_mask)

    def run(self, input_ids: Any, attention_mask: Any) -> Array:
        with torch.inference_mode():
            inputs = (torch.as_tensor(array, device=self.device).long() for array in (input_ids, attention_mask))
            return np.asarray(self(*inputs).cpu().numpy())

    def probe(self, *lengths: int) -> tuple[Array, Array]:
        """A padded batch of real text, with rows of these lengths."""
        first, *middle, last = self._probe_ids
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        ids = np.full(mask.shape, self.model.config.pad_token_id, np.int64)
        ids[mask] = np.concatenate([[first, *np.resize(middle, length - 2), last] for length in lengths])
        return ids, mask.astype(np.int64)

    def _describe(self, files: ModelFiles, tokenizer: Any) -> Card:
        encoded, config = tokenizer(_PROBE), self.model.config
        if any(encoded.get("token_type_ids", ())):
            raise TokenloomError(f"{files.name} needs token types. Run it through a --handler.")
        self._probe_ids = encoded["input_ids"]
        sentences = (self.head is not None and files.read_json("sentence_bert_config.json")) or {}
        if sentences.get("do_lower_case"):
            backend = tokenizer.backend_tokenizer
            steps = [tokenizers.normalizers.Lowercase(), *filter(None, [backend.normalizer])]
            backend.normalizer = tokenizers.normalizers.Sequence(steps)
        definition = load_definition(tokenizer, None)
        tolerance = 1e-3 if self.model.dtype == torch.float32 else 5e-2
        alone, padded = self.run(*self.probe(4))[0], self.run(*self.probe(4, 8))[0]
        return Card(
            labels=None if self.head else [config.id2label[index] for index in range(config.num_labels)],
            activation=("normalize" if self.head.normalizes else "none") if self.head else _activation(config),
            length=_longest_row(self.model, tokenizer, sentences.get("max_seq_length")),
            pad_id=config.pad_token_id,
            ignores_padding=agree(alone, padded, tolerance),
            tokenizer=definition.pipeline,
            named_tokens=definition.config,
        )

    def _skip_unread_tokens(self) -> None:
        """Most classifiers read only the first token, so most of their last layer need not run for the others.

        A linear layer's other rows are unread if the result stays the same when they are made NaN.
        """
        batch, layers = self.probe(8, 5), []

        def note(layer: Any, inputs: tuple[Any, ...]) -> None:
            if inputs[0].shape[:-1] == batch[0].shape:
                layers.append(layer)

        with contextlib.ExitStack() as hooks:
            for module in self.model.modules():
                if isinstance(module, torch.nn.Linear):
                    hooks.enter_context(module.register_forward_pre_hook(note))
            expected = self.run(*batch)
        unread = []
        for layer in reversed(layers):
            with layer.register_forward_hook(lambda _, __, out: torch.cat([out[:, :1], out[:, 1:] * torch.nan], 1)):
                if not np.array_equal(self.run(*batch), expected):
                    break
            unread.append(layer)
        with contextlib.ExitStack() as hooks, contextlib.suppress(RuntimeError):  # a reshape that needs every row
            for layer in unread:
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1]))
            if agree(self.run(*batch), expected, 1e-4 if self.model.dtype == torch.float32 else 5e-2):
                hooks.pop_all()

    def to_onnx(self) -> bytes:
        graph, names = io.BytesIO(), ["input_ids", "attention_mask"]
        axes = {name: {0: "rows", 1: "length"} for name in names}
        with _quiet(), contextlib.ExitStack() as stack:
            # The fused attention is exported with a guard against NaN, which costs as much as its softmax twice.
            stack.callback(self.model.set_attn_implementation, self.model.config._attn_implementation)
            self.model.set_attn_implementation("eager")
            # Tracing takes half as long as the newer exporter, and its caller checks the graph on other shapes.
            example = tuple(map(torch.from_numpy, self.probe(8, 5)))
            torch.onnx.export(self, example, graph, input_names=names, dynamic_axes=axes, dynamo=False)
        return graph.getvalue()


def agree(one: Array, two: Array, tolerance: float) -> bool:
    return one.shape == two.shape and bool(np.abs(one - two).max() <= tolerance * np.abs(two).max())
