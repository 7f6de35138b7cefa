"""The head of a sentence-transformers model, read from its own files."""

from typing import Any

import torch

from tokenloom.errors import TokenloomError
from tokenloom.inference.models.files import ModelFiles

# In the order in which their vectors are joined, each with its name in older files.
_MODES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def _pool(mode: str, states: Any, mask: Any) -> Any:
    if mode == "cls":
        return states[:, 0]
    if mode == "max":
        return states.masked_fill(mask == 0, -torch.inf).amax(1)
    places = mask.cumsum(1) * mask
    weights = {"weightedmean": places, "lasttoken": places == mask.sum(1, keepdim=True)}.get(mode, mask).float()
    total = weights.sum(1)
    return (states * weights).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


class SentenceHead(torch.nn.Module):  # type: ignore[misc]
    """From token states to one vector. A model that names no head gets the mean, as in sentence-transformers."""

    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        self.modes, self.normalizes, self.layers = ["mean"], False, torch.nn.Sequential()
        if (files.read_json("config_sentence_transformers.json") or {}).get("default_prompt_name"):
            raise TokenloomError(f"{files.name} puts a prompt before each text. Run it through a --handler.")
        for module in files.read_json("modules.json") or ():
            kind, folder = module["type"].rpartition(".")[2], module["path"]
            if kind == "Pooling":
                config = files.read_json(f"{folder}/config.json") or {}
                named = config.get("pooling_mode") or [
                    m for m, old in _MODES.items() if config.get(f"pooling_mode_{old}")
                ]
                self.modes = [named] if isinstance(named, str) else named
            elif kind == "Dense" and not self.normalizes:
                self.layers.extend(_dense(files, folder))
            elif kind == "Normalize":
                self.normalizes = True
            elif kind != "Transformer":
                raise TokenloomError(f"{files.name} has a {kind} module in {folder}. Run it through a --handler.")
        if not self.modes or not set(self.modes) <= _MODES.keys():
            raise TokenloomError(f"{files.name} pools by {self.modes}, which is not known. Run it through a --handler.")

    def forward(self, states: Any, mask: Any) -> Any:
        return self.layers(torch.cat([_pool(mode, states.float(), mask[..., None]) for mode in self.modes], 1))


def _dense(files: ModelFiles, folder: str) -> list[Any]:
    from transformers.modeling_utils import load_state_dict

    config = files.read_json(f"{folder}/config.json")
    weights = files.find(f"{folder}/model.safetensors") or files.find(f"{folder}/pytorch_model.bin")
    if not config or not weights:
        raise TokenloomError(f"{files.name} lacks the config or the weights of {folder}. Copy the whole model.")
    linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    linear.load_state_dict({key.removeprefix("linear."): value for key, value in load_state_dict(str(weights)).items()})
    return [linear, getattr(torch.nn, config["activation_function"].rpartition(".")[2])()]
