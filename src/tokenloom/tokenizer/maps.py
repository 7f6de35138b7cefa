"""Build the hash tables and tries that kernels read."""

import random

import numpy as np

from tokenloom.kernels.tables import Map, Trie
from tokenloom.ragged import Array
from tokenloom.tokenizer.engine import Unsuitable

# Ids and nodes have 21 bits, and the highest two values are kept as sentinels.
MOST_NODES = (1 << 21) - 2


def build_map(keys: Array, values: Array, value_bits: int = 22) -> Map:
    """Place distinct keys by cuckoo hashing, all at once: those pushed out of a slot try their other one."""
    draws = random.Random(0)
    bits = int(2.2 * len(keys) + 2).bit_length()
    while True:
        seeds = [draws.getrandbits(63) | 1 for _ in range(2)]
        homes = np.stack([keys * seed >> 64 - bits & (1 << bits) - 1 for seed in seeds])
        owners = np.full(1 << bits, -1)
        sides, homeless = np.zeros(len(keys), np.int64), np.arange(len(keys))
        for _ in range(1000):
            slots = homes[sides[homeless], homeless]
            evicted = owners[slots]
            owners[slots] = homeless
            won = owners[slots] == homeless
            homeless = np.concatenate([homeless[~won], evicted[won & (evicted >= 0)]])
            sides[homeless] ^= 1
            if not len(homeless):
                entries = np.append(keys << value_bits | values, -1)
                return Map(entries[owners], seeds[0], seeds[1], 64 - bits, value_bits)


def build_trie(ids: dict[str, int], also: str = "") -> tuple[Trie, int]:
    """A trie of the keys' characters, and the node that `also` leads to."""
    root = max(ids.values(), default=-1) + 1
    nodes = {"": root}
    for key in (*ids, also):
        while key not in nodes:
            nodes[key] = ids.get(key, root + len(nodes))
            key = key[:-1]
    if root + len(nodes) > MOST_NODES or len(set(ids.values())) < len(ids):
        raise Unsuitable("its vocabulary is too large or gives two pieces one id")
    keys = [key for key in nodes if key]
    steps = np.array([nodes[key[:-1]] << 21 | ord(key[-1]) for key in keys], np.int64)
    return Trie(build_map(steps, np.array([nodes[key] for key in keys], np.int64)), root), nodes[also]
