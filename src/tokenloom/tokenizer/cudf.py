"""cuDF's vocabulary hash files, and the vocab.txt that they are made from."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenloom.errors import InputError, TokenloomError
from tokenloom.ragged import Array, offsets_of
from tokenloom.storage import write_atomically

MOST_TOKENS = 1 << 16
_PRIME = 281474976710677
_MOST_REPEATS = 16
_TRAILER = ("[UNK]", "[CLS]", "[SEP]")


def key_of(piece: str) -> int:
    """The 48-bit sdbm hash of a string's code points."""
    key = 0
    for char in piece:
        key = (key * 65599 + ord(char)) % (1 << 48)
    return key


def _place(keys: Array, multiplier: Array | int, addend: Array | int, size: Array | int) -> Array:
    # The product wraps at 64 bits, and that is part of the format.
    a, b, m = (np.asarray(number, np.uint64) for number in (multiplier, addend, size))
    return np.asarray((a * keys + b) % np.uint64(_PRIME) % m).astype(np.int64)


@dataclass(frozen=True, eq=False)
class HashVocabulary:
    entries: Array  # uint64: a key above 16 bits of id
    trailer: tuple[int, ...]  # the ids of [UNK], [CLS] and [SEP]

    @property
    def keys(self) -> Array:
        return (self.entries >> 16).astype(np.int64)

    @property
    def ids(self) -> Array:
        return (self.entries & 0xFFFF).astype(np.int64)

    def specials(self, tokens: Iterable[str]) -> dict[str, int]:
        named = dict(zip(_TRAILER, self.trailer, strict=True))
        known = dict(zip(self.keys.tolist(), self.ids.tolist(), strict=True))
        found = {token: known[key_of(token)] for token in tokens if key_of(token) in known}
        return {token: id_ for token, id_ in found.items() if id_ not in self.trailer} | named


def parse_vocabulary(text: str) -> dict[str, int]:
    """A token's id is its line number from 0. A repeated token keeps its last."""
    # Not `splitlines` or a bare `rstrip`: some tokens are characters that Python takes for line breaks.
    return {line.rstrip(" \t"): id_ for id_, line in enumerate(text.removesuffix("\n").split("\n"))}


def looks_like_hash_file(text: str) -> bool:
    return re.match(r"(\d+ *\n){3}\d+ \d+", text) is not None


def parse(name: str, text: str) -> HashVocabulary:
    """Read a hash file, and check that cuDF would find every entry where it lies."""
    remedy = "Make the file again from its vocab.txt, with `write_hash_file`."
    lines = text.split("\n")

    def numbers(first: int, count: int, width: int = 1) -> Array:
        rows = lines[first : first + count]
        pattern = re.compile(" ".join([r"\d{1,20}"] * width) + " *", re.ASCII)
        bad = next((at for at, row in enumerate(rows) if not pattern.fullmatch(row)), len(rows))
        values = [int(word) for row in rows[:bad] for word in row.split()]
        if bad < count or max(values, default=0) >> 64:
            cause = f"the hash file is damaged or cut short: expected {width} number(s) below 2^64"
            raise InputError(name, first + bad + 1, cause, remedy)
        return np.array(values, np.uint64)

    multiplier, addend, bins = numbers(0, 3).tolist()
    coefficients, offsets = numbers(3, bins, 2).reshape(bins, 2).T
    entries = numbers(bins + 4, size := int(numbers(bins + 3, 1)[0]))
    trailer = numbers(bins + size + 4, 3)
    places = np.flatnonzero(entries)
    if len(places) > MOST_TOKENS or trailer.max() >= MOST_TOKENS or not bins:
        raise InputError(name, None, _too_many(len(places)), "Load the vocab.txt instead.")
    keys = entries[places] >> 16
    home = _place(keys, multiplier, addend, bins)
    inner = coefficients[home]
    found = offsets[home].astype(np.int64) + _place(keys, inner >> 16, inner >> 9 & 127, np.maximum(inner & 255, 1))
    repeated = np.bincount(ids := (entries[places] & 0xFFFF).astype(np.int64))[ids] > 1
    # Files with empty slots come from an older script, whose placing cuDF itself got wrong.
    misplaced = (found != places) & (len(places) == size)
    # An id is a line's number, and only repeated lines leave gaps. So one far above all others is damage.
    stranded = ids > np.sort(ids)[-2:][:1].sum() + _MOST_REPEATS
    if len(astray := places[misplaced | repeated | stranded]):
        raise InputError(name, bins + 5 + int(astray[0]), "the hash file is damaged: this entry is misplaced", remedy)
    return HashVocabulary(entries[places], tuple(trailer.tolist()))


def _too_many(tokens: int) -> str:
    return f"a cuDF hash file holds from 1 to {MOST_TOKENS:,} tokens, and this vocabulary has {tokens:,}"


def write_hash_file(vocabulary: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """Write the hash file that cuDF and Morpheus read, from a vocab.txt. The same input gives the same bytes."""
    name = os.fspath(vocabulary)
    tokens = parse_vocabulary(Path(name).read_text("utf-8-sig"))
    if (count := max(tokens.values()) + 1) > MOST_TOKENS:
        raise InputError(name, None, _too_many(count), "Use the vocab.txt itself as the tokenizer.")
    if missing := [token for token in _TRAILER if token not in tokens]:
        raise InputError(name, None, f"the vocabulary lacks {', '.join(missing)}", "Add a line for each.")
    owners: dict[int, str] = {}
    for token in tokens:
        if (other := owners.setdefault(key_of(token), token)) != token:
            cause = f"{token!r} has the same hash as {other!r}"
            raise InputError(name, tokens[token] + 1, cause, "Use the vocab.txt itself as the tokenizer.")
    keys, ids = np.array(list(owners), np.uint64), np.array(list(tokens.values()), np.uint64)

    random = np.random.RandomState(0)
    bins = max(1, len(keys) // 4)
    # A bin of n keys needs about e^n draws to separate them, so the outer hash must spread them well.
    draws = random.randint(1 << 12, 1 << 15, (32, 2)).tolist()
    multiplier, addend = min(draws, key=lambda draw: np.bincount(_place(keys, draw[0], draw[1], bins)).max())
    home = _place(keys, multiplier, addend, bins)
    sizes = np.bincount(home, minlength=bins)
    offsets = offsets_of(sizes)
    coefficients, table = np.zeros(bins, np.uint64), np.zeros(len(keys), np.uint64)
    for bin_, members in enumerate(np.split(np.argsort(home, kind="stable"), offsets[1:-1])):
        if len(members):
            coefficients[bin_], places = _separate(keys[members], random)
            table[offsets[bin_] + places] = keys[members] << 16 | ids[members]
    rows = [f"{coefficient} {offset % MOST_TOKENS}" for coefficient, offset in zip(coefficients, offsets, strict=False)]
    lines = [multiplier, addend, bins, *rows, len(table), *table, *(tokens[token] for token in _TRAILER)]
    write_atomically(Path(out), "".join(f"{line}\n" for line in lines).encode())


def _separate(keys: Array, random: np.random.RandomState) -> tuple[int, Array]:
    """Draw an inner hash that gives each key of a bin its own slot."""
    for attempt in range(4, 2000):
        count = 1 << min(attempt, 16)
        multipliers, addends = (random.randint(1 << 16, 1 << 48, (count, 1)), random.randint(0, 128, (count, 1)))
        places = _place(keys, multipliers, addends, len(keys))
        if len(good := np.flatnonzero((np.sort(places) == np.arange(len(keys))).all(axis=1))):
            return int(multipliers[good[0], 0]) << 16 | int(addends[good[0], 0]) << 9 | len(keys), places[good[0]]
    raise TokenloomError("No perfect hash was found for this vocabulary. Use the vocab.txt itself as the tokenizer.")
