"""Comparisons of the GPU with the CPU, for whatever stands behind numba-cuda: a GPU, the mock or the simulator."""

from types import SimpleNamespace

import numpy as np
from numba import cuda
from support import BERT, awkward_texts

import tokenloom as tl
from tokenloom import gpu, utf8

ARRAYS = ("input_ids", "attention_mask", "record", "start", "owned", "owned_mask")


def assert_same(on_device, on_host):
    np.testing.assert_array_equal(on_device.copy_to_host(), on_host, strict=True)


def check_ids(tokenizer, texts, given=None):
    ours, theirs = tokenizer.encode(texts if given is None else given, device="cuda"), tokenizer.encode(texts)
    assert_same(ours.offsets, theirs.offsets)
    assert_same(ours.values, theirs.values)
    return ours


def check_windows(tokenizer, texts, *shape, **options):
    ours, theirs = (tl.windows(texts, tokenizer, *shape, device=device, **options) for device in ("cuda", "cpu"))
    for name in ARRAYS:
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert_same(ours.owned_ranges(), theirs.owned_ranges())
    return ours, theirs


def foreign(array):
    """A device array as another library hands it over."""
    owner = cuda.to_device(array)
    if cuda.config.ENABLE_CUDASIM:
        return owner
    return SimpleNamespace(__cuda_array_interface__=owner.__cuda_array_interface__, owner=owner)


def on_device(texts, offset_type=np.int64):
    packed = utf8.from_strings(texts)
    return tl.Ragged(foreign(packed.values), foreign(packed.offsets.astype(offset_type)))


def simulate():
    """Small cases that launch every kernel."""
    assert cuda.config.ENABLE_CUDASIM
    bert, texts = tl.Tokenizer(BERT, parse_special=True), [*awkward_texts(12), None, "", "a" * 5000, "and so on " * 60]
    check_windows(bert, [*texts, *[""] * 130], 12, 3)
    check_windows(bert, [], 5, special_tokens=False)
    gpu.CHUNK_BYTES, utf8.BLOCK_BYTES = 512, 256
    check_ids(bert, texts)
    check_ids(bert, texts, on_device(texts, np.int32))
